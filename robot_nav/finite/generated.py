"""Tasks that are drawn at random. A seed always gives the same task, since `RandomState`'s streams never change."""

import numpy as np

from robot_nav.checks import checked_count, checked_number
from robot_nav.finite.env import FiniteEnv
from robot_nav.finite.tables import Outcome

_SUCCESSORS = 3


class RandomMDPEnv(FiniteEnv):
    """A random table, drawn from `draw`. An episode starts in any state.

    Each action leads to one of three states, with random chances, and ends the episode with the chance `ending`.
    Its mean reward is drawn once, from a normal distribution with `mean` and the standard deviation `spread`.
    Each step adds normal noise with the standard deviation `noise`.
    """

    def __init__(
        self,
        draw: int = 0,
        states: int = 20,
        actions: int = 4,
        mean: float = 0.0,
        spread: float = 1.0,
        noise: float = 0.0,
        ending: float = 0.05,
        render_mode: str | None = None,
    ) -> None:
        stream, shape = _stream(draw), (checked_count("states", states), checked_count("actions", actions))
        rewards = checked_number("mean", mean) + _size("spread", spread) * stream.standard_normal(shape)
        noise = _size("noise", noise)
        if _size("ending", ending) > 1:
            raise ValueError(f"ending must be a probability, from 0 to 1, got {ending}")

        def outcomes(reward: float) -> list[Outcome]:
            reached, chances = stream.randint(states, size=_SUCCESSORS), stream.dirichlet([1] * _SUCCESSORS)
            return [
                Outcome(chance * share, state, reward, ends, noise)
                for state, chance in zip(reached, chances, strict=True)
                for ends, share in ((False, 1 - ending), (True, ending))
            ]

        table = [[outcomes(reward) for reward in row] for row in rewards]
        super().__init__(table, [1 / states] * states, render_mode=render_mode)


class RepeatedGambleEnv(FiniteEnv):
    """`MaximizationBias-v0`'s choice, made in each of several `rounds`, with gambles that are worth taking.

    Round k starts in state 2k. There, action 1 skips the round for a reward of 0, and action 0 leads to state
    2k + 1, where each of `arms` actions pays its mean plus uniform noise from -1 to 1. The means lie between
    0.1 and 0.2, and are drawn from `draw`. An agent that values the gambles 0.2 too low skips them all, and
    earns nothing.
    """

    def __init__(self, draw: int = 0, rounds: int = 4, arms: int = 6, render_mode: str | None = None) -> None:
        means = _stream(draw).uniform(
            0.1, 0.2, (checked_count("rounds", rounds), checked_count("arms", arms))
        )
        table = []
        for number, row in enumerate(means):
            next_round, is_last = 2 * ((number + 1) % rounds), number == rounds - 1
            table.append([[Outcome(1, 2 * number + 1, 0)], [Outcome(1, next_round, 0, is_last)]])
            table.append([[Outcome(1, next_round, mean, is_last, noise=1)] for mean in row])
        super().__init__(table, 0, "uniform", render_mode)


def _stream(draw: int) -> np.random.RandomState:
    if not isinstance(draw, int | np.integer) or not 0 <= draw < 2**32:
        raise ValueError(f"draw must be a whole number from 0 to {2**32 - 1}, got {draw!r}")
    return np.random.RandomState(draw)


def _size(name: str, value: float) -> float:
    if (size := checked_number(name, value)) < 0:
        raise ValueError(f"{name} must not be negative, got {value}")
    return size
