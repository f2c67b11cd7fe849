"""van Hasselt's (2010) grid, on which Q-learning values the start so highly that it avoids the goal.

Its measure is the reward for each step, which a run folder does not log. So these runs are not stored, but trained
each time that the page is made.
"""

import functools
import itertools
from collections.abc import Callable

import numpy as np

from agents.arrays import Array
from robot_nav.finite.classics import NoisyGridEnv
from train.analysis.rows import Row
from train.config.arms import requested
from train.config.plan import Population
from train.config.request import Config
from train.formatting import counted
from train.running import pools
from train.running.tallies import REWARDS
from train.running.training import Job, Training
from train.studies.classics.chart import Chart, curve_rows
from train.studies.classics.comparison import Comparison, Redrawn, comparison_table
from train.studies.classics.textbook import RULES
from train.views.figures.canvas import Figure
from train.views.report.page import Block

GAMMA, STEPS, WINDOW = 0.95, 10_000, 200
REWARD, VALUE = "reward per step", "max Q at the start"
BEST_REWARD = (4 * -1 + 5) / 5  # four moves at -1 on average, and then +5
STEP_SIZES = {1.0: "step size 1/n", 0.8: "step size 1/n^0.8"}
KNOWN = {
    (1.0, "Q-learning"): {VALUE: "14.8", REWARD: "-0.96"},
    (1.0, "Double Q-learning"): {VALUE: "-4.9", REWARD: "-0.20"},
    (0.8, "Q-learning"): {VALUE: "6.8", REWARD: "-0.95"},
    (0.8, "Double Q-learning"): {VALUE: "-3.3", REWARD: "0.19"},
}
"""At the last step, by the power in the step size and the learner. A plain simulation in the tests gives them too."""
KNOWN_RUNS = 1000  # assumed


def play(power: float, learner_name: str, seeds: int) -> dict[str, Array]:
    """Each measure after every `WINDOW` steps, as (seeds, windows)."""
    config = Config(
        env="NoisyGrid-v0",
        agent="q-learning",
        rule=RULES[learner_name],
        gamma=GAMMA,
        exploration="visits",
        learning_rate=1,
        step_size_power=power,
        time_limit=STEPS,
        steps=STEPS,
        eval_every=0,
    )
    (arm,) = requested(config)
    training = Training(Job(Population(arm, (GAMMA,) * seeds, tuple(range(seeds))), config.code))
    starts, everyone = np.zeros((seeds, 1, 1), np.float32), np.ones((seeds, 1), np.bool_)
    values, rewards = [], []
    for until in range(WINDOW, STEPS + 1, WINDOW):
        training.loop.train(until)
        values.append(training.learner.q_values(starts, everyone)[:, 0].max(-1))
        rewards.append(training.tallies.recent[REWARDS] / WINDOW)
        training.tallies.start_afresh()
    return {VALUE: np.stack(values, 1), REWARD: np.stack(rewards, 1)}


def comparisons(power: float, learner: str, played: dict[str, Array]) -> list[Comparison]:
    return [
        Comparison(f"{learner}, {STEP_SIZES[power]}, {measure}", known, played[measure][:, -1], KNOWN_RUNS)
        for measure, known in KNOWN[power, learner].items()
    ]


def start(seeds: int, lanes: pools.Lanes) -> Callable[[], Redrawn]:
    """Starts the runs on the lanes. Call what it returns for the result."""
    # In this order, each of two lanes gets one of the slower, double learners.
    settings = sorted(KNOWN, key=lambda setting: setting[1])
    futures = pools.spread([functools.partial(play, *setting, seeds) for setting in settings], lanes)
    return lambda: _redraw({key: futures[settings.index(key)].result() for key in KNOWN}, seeds)


def _redraw(played: dict[tuple[float, str], dict[str, Array]], seeds: int) -> Redrawn:
    steps = np.arange(WINDOW, STEPS + 1, WINDOW)
    rows: list[Row] = []
    for measure, (power, learner) in itertools.product((VALUE, REWARD), KNOWN):
        names = {"panel": STEP_SIZES[power], "measure": measure, "learner": learner}
        rows += curve_rows(names, steps, played[power, learner][measure])
        rows.append(names | {"time": STEPS, "known": float(KNOWN[power, learner][measure])})
    compared = [each for setting, measures in played.items() for each in comparisons(*setting, measures)]
    true_value = float(NoisyGridEnv().mdp.optimal_q(GAMMA)[0].max())
    blocks: list[Block] = [
        "The agent crosses a 3 × 3 grid from corner to corner. Each move pays −12 or +10 at random, and any "
        f"action in the goal pays +5 and ends the episode. At γ = {GAMMA} the start is worth {true_value:.2f}. "
        "Q-learning values wandering so highly that it avoids the goal. Double Q-learning errs on the low side, "
        "and finds the goal more often.",
        Figure(
            "grid",
            "Value of the start, and reward",
            f"Means over {counted(seeds, 'seed')}, with 95% intervals. A reward is the mean of the {WINDOW} steps "
            "before. In the step size, n counts the updates of a table's entry. ε is 1/√(visits to the state). "
            "Double Q-learning's Q is the mean of its two tables.",
            rows,
            Chart(
                "step", {VALUE: true_value, REWARD: BEST_REWARD}, "true value, or best possible", height=1.9
            ),
        ),
        comparison_table(
            "grid-numbers",
            f"After {STEPS:,} steps. The known numbers are from a separate simulation, and not from the paper. "
            f"Their sampling error is taken to be that of {KNOWN_RUNS:,} runs.",
            compared,
        ),
    ]
    return Redrawn.with_numbers("van Hasselt (2010), the grid", blocks, compared)
