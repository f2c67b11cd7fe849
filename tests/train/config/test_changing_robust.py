"""`robust` with options that take the place of some of its own."""

import pytest

import train
from agents.catalogue import Catalogue
from agents.presets import PRESETS
from train.config.arms import requested
from train.config.request import Config, read_toml
from train.config.resolved import resolved_toml
from train.views.closing import is_bounded

RUNS = {"agent": "robust", "gamma": 0.9, "seeds": 1, "starts": 2, "steps": 20}


@pytest.mark.parametrize(
    ("options", "off"),
    [
        ({"rule": "maxmin"}, set()),
        ({"rule": "guided"}, {"judge"}),
        ({"rule": "judged"}, {"judge", "trace"}),
        ({"rule": "double"}, {"trace"}),
        ({"activation": "rbf"}, {"layer_norm"}),
        ({"approximator": "tabular"}, {"layer_norm"}),
    ],
)
def test_only_the_cures_that_cannot_go_with_a_chosen_part_give_way(options, off, recwarn):
    settings = Catalogue().resolve(options, PRESETS["robust"])
    cures = ("judge", "trace", "layer_norm", "bounded", "action_gap", "fading_cost")
    assert {name for name in cures if not settings.get(name)} == off
    assert {name for name in cures if any(name in str(each.message) for each in recwarn)} == off
    assert settings.n_step == (1 if "trace" in off else PRESETS["robust"]["n_step"])


@pytest.mark.parametrize("options", [{"rule": "guided", "judge": True}, {"rule": "double", "n_step": 5}])
@pytest.mark.filterwarnings("ignore:the preset's")
def test_a_cure_that_was_asked_for_never_gives_way(options):
    with pytest.raises(ValueError, match=r"judge of its own|one greedy policy"):
        Catalogue().resolve(options, PRESETS["robust"])


@pytest.mark.parametrize(
    "options",
    [
        {"explore_episodes": 50},
        {"anneal_episodes": [0, 50]},
        {"rule": ["max", "judged"]},
        {"approximator": ["network", "tabular"]},
    ],
)
@pytest.mark.filterwarnings("ignore:the preset's")
def test_the_resolved_file_asks_for_the_same_agents(options, tmp_path):
    config = Config(**RUNS, **options)
    (path := tmp_path / "resolved.toml").write_bytes(resolved_toml(config, request := requested(config)))
    again = requested(Config(**read_toml(path)))
    assert [arm.settings for arm in again] == [arm.settings for arm in request]


def test_a_schedule_in_episodes_is_named_in_the_label(tmp_path):
    for options in ({}, {"explore_episodes": 100}, {"anneal_episodes": 0}):
        results = train.run(RUNS | options, workers=1, tensorboard=False, out=tmp_path)
    assert [c.arm.variant for c in results.curves()] == ["", "explore_episodes=100", "anneal_episodes=0"]


def test_an_adaptive_output_is_not_said_to_have_a_ceiling():
    arms = requested(Config(**RUNS, output=["adaptive", "tanh"]))
    assert [is_bounded(arm) for arm in arms] == [False, True]
