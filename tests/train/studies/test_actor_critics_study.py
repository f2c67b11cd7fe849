"""`robot-nav reproduce --study actor-critics`, shrunk to a few steps."""

import html
from dataclasses import replace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest

import robot_nav
import train
from robot_nav.measures.play import episode_seeds
from train.cli import main
from train.store.results import Results
from train.studies import actor_critics
from train.studies.actor_critics import sweeps as plan
from train.studies.study import Size, Trained

TINY = {"steps": 2, "eval_every": 1, "starts": 2, "tensorboard": False}
SIZE = Size(quick=False, seeds=2)


def tiny_sweeps(size):
    parts = {part: keys | TINY for part, keys in plan.sweeps(size).items()}
    return parts | {"": parts[""] | {"gamma": (plan.LOW, plan.HIGH)}}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("actor-critics")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(actor_critics, "STUDY", replace(actor_critics.STUDY, sweeps=tiny_sweeps, seeds=2))
        assert main(["reproduce", "--study", "actor-critics", "--out", str(folder), "--workers", "1"]) == 0
        yield folder


def test_the_quick_study_is_part_of_the_full_one():
    quick, full = plan.sweeps(Size(True, 3)), plan.sweeps(Size(False, 16))
    assert set(quick[""]["gamma"]) < set(full[""]["gamma"])
    assert quick["tricks"]["variants"].items() < full["tricks"]["variants"].items()
    free = {"gamma": 0, "seeds": 0, "variants": 0}
    assert all(keys | free == full[part] | free for part, keys in quick.items())


def test_every_mixture_of_tricks_is_trained_once_and_named_for_what_it_has(folder):
    def tricks_of(arm):
        on = {
            "twin critics": arm.settings["critics"] == 2,
            "delayed actor": arm.settings["policy_delay"] == 2,
        }
        return {
            trick for trick, is_on in (on | {"target noise": arm.settings["target_noise"]}).items() if is_on
        }

    expected = {f"only {trick}": {trick} for trick in plan.TRICKS} | {"no trick": set()}
    expected |= {f"without {trick}": plan.TRICKS.keys() - {trick} for trick in plan.TRICKS}
    assert {arm.title: tricks_of(arm) for arm in Results.read(folder / "tricks").plan.arms} == expected


def test_the_plot_of_values_has_the_critics_own_q_and_the_certified_v_star(folder):
    env, q, v_star = gym.make("RobotNavContinuous-v0"), [], []
    exact = robot_nav.exact_q(env, plan.LOW)
    for seed in range(2):
        seen = np.array([env.reset(seed=int(each))[0] for each in episode_seeds([seed], 2)[0]])
        agent = train.load(folder, agent="td3", gamma=plan.LOW, seed=seed)
        q.append(agent.q_values(seen, agent.predict(seen)[0]))
        v_star.append(exact(seen, exact.policy(seen)))
    drawn = pd.read_csv(folder / "report/values-low.csv").query("agent == 'td3' and step == 2")
    estimate, earned, best = drawn["mean"]
    assert (estimate, best) == pytest.approx((np.mean(q), np.mean(v_star)), abs=1e-5) and earned < best
    assert (folder / "report/redq.svg").exists()


@pytest.mark.parametrize(
    ("arrives", "gap", "sentences", "verdicts"),
    [
        (
            lambda settings: settings["critics"] == 2,
            -0.1,
            ["DDPG collapses at γ = 0.99.", "cure in TD3 is the twin critics:", "underestimates at every γ"],
            ["holds", "does not hold", "holds partly", "does not hold"],
        ),
        (
            lambda settings: True,
            0.1,
            ["DDPG does not collapse", "No one trick of TD3 is clearly needed", "do not show that TD3 under"],
            ["does not hold", "holds", "does not hold", "does not hold"],
        ),
    ],
)
def test_the_findings_follow_the_data(folder, monkeypatch, arrives, gap, sentences, verdicts):
    def made_up(curve):
        values, seeds = np.repeat(curve.values, 50, axis=0), tuple(range(100))
        noise = np.linspace(0, 0.01, len(seeds))[:, None]
        success = curve.gamma == plan.LOW or arrives(curve.arm.settings)
        values[..., curve.columns.index("success_rate")] = abs(success - noise)
        values[..., curve.columns.index("return_gap")] = gap + noise
        return replace(curve, values=values, seeds=seeds)

    real = Results.curves
    monkeypatch.setattr(Results, "curves", lambda results: [made_up(each) for each in real(results)])
    parts = {part: Results.read(folder / part) for part in ("", "tricks")}
    page = actor_critics.page(Trained(parts, SIZE, "", None, ["redq"]))
    assert [sentence for sentence in sentences if sentence not in html.unescape(page.html)] == []
    assert [row["verdict"] for row in page.outcome.rows] == verdicts
