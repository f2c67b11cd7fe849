"""Predict and fit with every network of a population, one network after another.

Parameters are (runs, estimators, heads, numbers). A head is one of the networks that make up a Q function:
there is one for each action, or one for all. No sum runs across runs, so a run's numbers are the same in any
population.
"""

from typing import NamedTuple

import numpy as np

from agents.approximators.network.architecture import FLOOR, OFFSET, STRETCH, UNIT
from agents.arrays import Array
from agents.fused import stack
from agents.fused.layers import ONE, clear
from agents.fused.memory import ACTION, FIRST_INPUT, OWNER
from agents.fused.slopes import slope_of_loss
from agents.fused.stack import BLOCK, Shape
from agents.fused.vectors import WIDTH, Pointer, at, load_first, start_of, store
from robot_nav.jit import in_place_kernel, inlined, kernel


class Method(NamedTuple):
    """The choices of `Fitting`, as numbers. A flag is 0 or 1."""

    adam: float
    momentum: float
    loss_limit: float
    in_order: float
    pessimism: float


@inlined
def _take_inputs(
    shape: Shape,
    work: Pointer,
    rows: Array,
    run: int,
    column: int,
    lists: Array,
    listed: int,
    first: int,
    n: int,
) -> None:
    """Copy the inputs at n of the places in `lists[listed]` to the workspace."""
    width = rows.shape[2]
    for sample in range(n):
        source = at(start_of(rows), (run * rows.shape[1] + lists[listed, first + sample]) * width + column)
        for place in range(0, shape.inputs, WIDTH):
            store(work, sample * shape.inputs + place, load_first(source, place, shape.inputs - place))


@kernel
def predict(
    sizes: tuple[int, ...],
    weights: Array,
    scales: Array,
    workspace: Array,
    rows: Array,
    column: int,
    live: Array,
    values: Array,
) -> None:
    """Fill (estimators, actions, runs, B) `values`, from the inputs that begin in `column` of (runs, B, ...) `rows`."""
    shape, work = Shape(*sizes), start_of(workspace)
    runs, estimators, heads, _ = weights.shape
    networks = estimators * heads
    places = np.empty((1, rows.shape[1] + 1), np.uint32)
    for run in range(runs):
        count = 0
        for place in range(rows.shape[1]):
            places[0, count] = place
            count += live[run, place]
        stretch, offset = scales[run, STRETCH], scales[run, OFFSET]
        for first in range(0, count, BLOCK):
            n = min(BLOCK, count - first)
            _take_inputs(shape, work, rows, run, column, places, 0, first, n)
            for network in range(0, networks, BLOCK // n):
                together = min(BLOCK // n, networks - network)
                own = at(start_of(weights), (run * networks + network) * shape.parameters)
                outputs = stack.forward(shape, own, work, n, together)
                for output in range(together * shape.outputs):
                    row = at(
                        start_of(values), ((network * shape.outputs + output) * runs + run) * rows.shape[1]
                    )
                    if count == rows.shape[1]:  # the usual case, in which the loop vectorises
                        for sample in range(n):
                            row[first + sample] = outputs[output * n + sample] * stretch + offset
                    else:
                        for sample in range(n):
                            row[places[0, first + sample]] = outputs[output * n + sample] * stretch + offset


@inlined
def _sort_by_head(rows: Array, valid: Array, run: int, estimator: int, lists: Array, counts: Array) -> None:
    heads, (_, size, width) = len(lists) - 1, rows.shape
    totals, places, count = start_of(counts), start_of(lists), 0
    for head in range(heads):
        totals[head] = 0
    for place in range(size):
        row = at(start_of(rows), (run * size + place) * width)
        if valid[run, place] and (row[OWNER] < 0 or row[OWNER] == estimator):
            own = int(row[ACTION]) if heads > 1 else 0
            places[own * size + totals[own]] = places[heads * size + count] = place
            totals[own] += 1
            count += 1
    totals[heads] = count


@inlined
def _slope_by_output(
    method: Method, scales: tuple[float, ...], output: float, is_taken: bool, target: float
) -> float:
    """The derivative of one sample's loss by one output. Errors are measured in UNITs."""
    stretch, offset, per_unit, floor = scales
    if not (is_taken or method.pessimism):
        return 0.0
    # With pessimism, an action also learns the lowest value wherever another was taken.
    target, weight = (target, 1.0) if is_taken else (floor, method.pessimism)
    slope = slope_of_loss(target, output * stretch + offset, per_unit, method.loss_limit)
    return float(slope * weight * stretch * per_unit)


@kernel
def fit(
    sizes: tuple[int, ...],
    choices: tuple[float, ...],
    learned: Array,
    steps: Array,
    scales: Array,
    workspace: Array,
    rows: Array,
    valid: Array,
    targets: Array,
    rates: Array,
) -> None:
    """`learned` is the weights and the optimiser's two moments. `workspace` ends with a gradient of zeros."""
    shape, method, work = Shape(*sizes), Method(*choices), start_of(workspace)
    _, runs, estimators, heads, size = learned.shape
    gradient, moment = at(work, len(workspace) - size), learned.size // 3
    deltas = at(work, stack.workspace_size(shape))
    one_by_one = method.in_order != 0 and method.adam == 0
    # For each head, the places of its action's samples. The last row has those of all actions.
    lists, counts = np.empty((heads + 1, valid.shape[1]), np.uint32), np.empty(heads + 1, np.int64)
    for run in range(runs):
        for estimator in range(estimators):
            _sort_by_head(rows, valid, run, estimator, lists, counts)
            if not counts[heads]:
                continue
            steps[run, estimator] += counts[heads] if one_by_one else 1
            own_targets = at(start_of(targets), (estimator * runs + run) * valid.shape[1])
            own_scales = scales[run, STRETCH], scales[run, OFFSET], 1 / scales[run, UNIT], scales[run, FLOOR]
            for head in range(heads):
                weights = at(start_of(learned), ((run * estimators + estimator) * heads + head) * size)
                means, squares = at(weights, moment), at(weights, 2 * moment)
                listed = heads if method.pessimism else head
                share, block = (
                    1.0 if method.in_order else 1 / max(counts[head], 1),
                    1 if one_by_one else BLOCK,
                )
                for first in range(0, counts[listed], block):
                    n = min(block, int(counts[listed]) - first)
                    _take_inputs(shape, work, rows, run, FIRST_INPUT, lists, listed, first, n)
                    outputs = stack.forward(shape, weights, work, n, ONE)
                    for sample in range(n):
                        place = lists[listed, first + sample]
                        taken = int(rows[run, place, ACTION]) - head
                        for output in range(shape.outputs):
                            entry = output * n + sample
                            target = own_targets[place]
                            deltas[entry] = share * _slope_by_output(
                                method, own_scales, outputs[entry], output == taken, target
                            )
                    stack.backward(shape, weights, gradient, work, deltas, n, learns=True)
                    if one_by_one:
                        stack.descend(weights, means, gradient, size, rates[run], method.momentum)
                if method.adam:
                    stack.adam(weights, means, squares, gradient, size, rates[run], steps[run, estimator])
                    clear(gradient, size)
                elif not one_by_one:
                    stack.descend(weights, means, gradient, size, rates[run], method.momentum)


@in_place_kernel
def change_outputs(
    sizes: tuple[int, ...], weights: Array, copies: Array, factors: Array, shifts: Array
) -> None:
    shape = Shape(*sizes)
    first, count = stack.layer_start(shape, shape.depth), shape.outputs * shape.width
    for parameters in (weights, copies):
        networks = parameters.shape[1] * parameters.shape[2]
        for network in range(len(factors) * networks):
            own = at(start_of(parameters), network * shape.parameters + first)
            factor, shift = factors[network // networks], shifts[network // networks]
            for place in range(count):
                own[place] *= factor
            for place in range(count, count + shape.outputs):
                own[place] = own[place] * factor + shift
