"""A whole backward pass in one call, for plain Q-learning and its oracles with the built-in networks.

The paper's networks learn from one step at a time, so Python's turn between two steps takes several times as long as
the arithmetic. This calls the same kernels as `QLearner` does, in the same order, and gives the same numbers.
"""

import numpy as np

from agents.approximators import Approximator
from agents.approximators.network.networks import Networks
from agents.arrays import Array
from agents.fused import drawing, population
from agents.fused.engine import KernelEngine
from agents.fused.memory import CONTINUES, REWARD
from agents.q_learning.parts import Parts
from agents.q_learning.update import td_target
from agents.rules.formulas import maximum
from robot_nav.jit import inlined, kernel

_ORACLES = ("none", "choice", "value")
_NONE, _CHOICE, _VALUE = range(len(_ORACLES))
_ALLOWED_CURES = {"oracle", "anneal_episodes"}


def networks_if_suited(parts: Parts, networks: Approximator) -> Networks | None:
    """Any other cure, today's or a later one, takes the general way."""
    if type(networks) is not Networks:
        return None
    settings = parts.settings
    cures = {name for name in settings if (option := parts.options.get(name)) and option.cure}
    is_suited = (
        isinstance(networks.engine, KernelEngine)
        and not (networks.problem.masked or networks.adaptive)
        and settings.replay == "backward"
        and settings.side_by_side == 1
        and parts.rule.value is maximum
        and all(settings[name] == parts.options[name].default for name in cures - _ALLOWED_CURES)
    )
    return networks if is_suited else None


def learn(networks: Networks, gammas: Array, streams: Array, learning: Array) -> None:
    """Replay as `replay.backward` does, with one episode after another. `gammas` is (runs,)."""
    engine, memory, settings = networks.engine, networks.memory, networks.settings
    assert isinstance(engine, KernelEngine)
    spans = drawing.some_episodes(memory, settings.replay_episodes, settings.replay_window, streams, learning)
    batch = memory.batch(1)
    _learn(
        *(
            engine.sizes,
            engine.choices,
            engine.learned,
            engine.steps,
            engine.fitting.scales,
            engine.workspace,
        ),
        *(
            networks.step_sizes(memory),
            gammas,
            _ORACLES.index(settings.oracle),
            networks.problem.actions,
        ),
        *(memory.rows, memory.next_inputs.start, memory.next_q_star.start, spans),
        *(batch.ids, batch.valid, batch.rows),
    )


@inlined
def _largest(values: Array) -> float:
    """NaN if any is, so that an overflow spreads as it does in numpy."""
    largest = values[0]
    for action in range(1, len(values)):
        if values[action] > largest or np.isnan(values[action]):
            largest = values[action]
    return largest  # type: ignore[no-any-return]


@inlined
def _next_value(oracle: int, q: Array, q_star: Array) -> float:
    """As `Targets` gives it, for one state."""
    if oracle == _NONE:
        return _largest(q)
    best = _largest(q_star)
    if oracle == _VALUE:
        return best
    total = count = np.float32(0)
    for action in range(len(q)):
        if q_star[action] == best:
            total, count = total + q[action], count + np.float32(1)
    return total / count  # type: ignore[return-value]


@kernel
def _learn(
    sizes: tuple[int, ...],
    choices: tuple[float, ...],
    learned: Array,
    steps: Array,
    scales: Array,
    workspace: Array,
    rates: Array,
    gammas: Array,
    oracle: int,
    actions: int,
    stored: Array,
    next_inputs: int,
    next_q_star: int,
    spans: Array,
    ids: Array,
    valid: Array,
    rows: Array,
) -> None:
    """`next_inputs` and `next_q_star` are the columns in which those begin."""
    runs = len(spans)
    begun, current = np.zeros(runs, np.int64), np.zeros((runs, 1, 2), np.int64)
    q, targets = np.zeros((1, actions, runs, 1), np.float32), np.zeros((1, runs, 1), np.float32)
    goes_on = spans.shape[1]
    while goes_on:
        goes_on = drawing.step_back(stored, spans, begun, current, ids, valid, rows)
        if oracle != _VALUE:
            population.predict(sizes, learned[0], scales, workspace, rows, next_inputs, valid, q)
        for run in range(runs):
            row = rows[run, 0]
            next_value = _next_value(oracle, q[0, :, run, 0], row[next_q_star:])
            targets[0, run, 0] = td_target(row[REWARD], gammas[run], next_value, row[CONTINUES] > 0)
        population.fit(sizes, choices, learned, steps, scales, workspace, rows, valid, targets, rates)
