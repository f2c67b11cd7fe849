import pytest

from train.analysis.variation import swept_numbers
from train.config.arms import requested
from train.config.labels import labelled
from train.config.request import Config


def swept(**options):
    found = swept_numbers(requested(Config(seeds=1, starts=1, gamma=0.9, **options)))
    return {
        each.option: sorted(sorted(family.values()) for family in each.families.values()) for each in found
    }


@pytest.mark.parametrize(
    ("agent", "option", "values"),
    [
        ("sigmoid", "step_length", [0.025, 0.05, 0.1]),
        ("instance", "degree", [0, 1, 2]),
        ("dqn", "estimators", [1, 2, 4]),
    ],
)
def test_an_option_that_only_follows_from_the_swept_one_loses_no_point(agent, option, values):
    assert swept(agent=agent, **{option: values}) == {option: [values]}


def test_arms_that_differ_in_another_option_are_kept_apart():
    variants = {"plain": {}, "soft": {"rule": "mellowmax", "omega": [1, 5]}}
    arms = labelled(list(requested(Config(agent="dqn", pseudo_cost=[0, 0.1], variants=variants))))
    (by_cost,) = (each for each in swept_numbers(arms) if each.option == "pseudo_cost")
    assert [list(family.values()) for family in by_cost.families.values()] == [[0, 0.1]] * 3
