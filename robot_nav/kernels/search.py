"""A* over the real dynamics.

From one start, headings stay on a 30° lattice, and positions are whole-number sums of four half steps
(0°, 30°, 60°, 90°). So poses that different paths share are recognised exactly, with no rounding.
"""

import math

import numpy as np
from numpy.typing import NDArray

from robot_nav.jit import inlined, kernel
from robot_nav.kernels.bounds import steps_to_crash_at_least, steps_to_goal_at_least, survey_corners
from robot_nav.kernels.physics import Record, Records, travel
from robot_nav.world import GOAL, MOVING, N_ACTIONS, STRIDES, TURNS, Layout

OUT_OF_REACH, OUT_OF_NODES = -1, -2
MAX_STEPS = 2**11  # Longer paths count as out of nodes; it keeps each coordinate of a key within 14 bits.

NODE = np.dtype(
    [
        ("x", np.float64),
        ("y", np.float64),
        ("key", np.int64),  # The position on the lattice.
        ("remaining", np.float32),  # Lower bound on the steps to go; only orders equally good nodes.
        ("direction", np.int32),
        ("steps", np.int32),
        ("next", np.int32),  # In the same queue.
    ]
)

_DIRECTIONS = 12
_NOTCHES = np.array([round(turn / math.tau * _DIRECTIONS) % _DIRECTIONS for turn in TURNS])
_HALF_STEPS = np.array([round(2 * stride) for stride in STRIDES])
_COS, _SIN = (wave(np.arange(_DIRECTIONS) * math.tau / _DIRECTIONS) for wave in (np.cos, np.sin))
# What a half step in each direction adds to a key. As unit vectors, 120° = 60° - 0° and 150° = 90° - 30°.
_HALF_TURN = np.array([1, 2**14, 2**28, 2**42, 2**28 - 1, 2**42 - 2**14])
_KEY_CHANGES = np.concatenate([_HALF_TURN, -_HALF_TURN])
_QUEUES = 8  # One for each estimate of a path's length, reused in rotation.
_NONE = -1
_SLACK = 1e-6  # Of a step: rounding must never push a bound above the truth.


@kernel
def search_all(
    layout: Layout,
    robots: Records,
    target: int,
    limits: NDArray[np.int64],
    nodes: Records,
    seen: NDArray[np.int64],
    queues: NDArray[np.int64],
    corners: NDArray[np.float64],
    give_up: bool,
    found: NDArray[np.int64],
) -> None:
    """Fill `found` with each robot's fewest steps to the `target` outcome, if within its limit.

    `nodes`, `seen`, `queues` and `corners` are scratch space, from `workspace`. With `give_up`, the
    first search that runs out of nodes is the last.
    """
    for i in range(len(robots)):
        found[i] = _search(layout, robots[i], target, limits[i], nodes, seen, i * len(nodes), queues, corners)
        if give_up and found[i] == OUT_OF_NODES:
            return


def workspace(size: int) -> tuple[Records, NDArray[np.int64], NDArray[np.int64], NDArray[np.float64]]:
    """Scratch space for one call of `search_all`, with `size` nodes, a power of two."""
    return np.empty(size, NODE), np.full(2 * size, _NONE), np.empty(_QUEUES, np.int64), np.empty(4)


@inlined
def _search(
    layout: Layout,
    start: Record,
    target: int,
    limit: int,
    nodes: Records,
    seen: NDArray[np.int64],
    serial: int,
    queues: NDArray[np.int64],
    corners: NDArray[np.float64],
) -> int:
    """One search. `seen` is a hash table of `serial` + a node's index, so it never needs clearing."""
    survey_corners(layout, start, corners)
    # No path is shorter than `length`. Nodes whose estimate equals it are expanded depth first.
    length = _whole_steps(_remaining(layout, start, target, corners, start.x, start.y))
    for i in range(_QUEUES):
        queues[i] = _NONE
    root = nodes[0]
    root.x, root.y, root.key, root.direction, root.steps = start.x, start.y, 0, 0, 0
    seen[_slot(nodes, seen, serial, root.key, root.direction)] = serial
    _enqueue(nodes, queues, length, 0)
    count = waiting = 1

    while waiting > 0 and length <= limit:
        if queues[length % _QUEUES] == _NONE:
            length += 1
            continue
        if count + N_ACTIONS > len(nodes) or length > MAX_STEPS:
            return OUT_OF_NODES
        node = nodes[queues[length % _QUEUES]]
        queues[length % _QUEUES] = node.next
        waiting -= 1
        steps = node.steps + 1
        for action in range(N_ACTIONS):
            direction = (node.direction + _NOTCHES[action]) % _DIRECTIONS
            key = node.key + _HALF_STEPS[action] * _KEY_CHANGES[direction]
            slot = _slot(nodes, seen, serial, key, direction)
            if seen[slot] >= serial and nodes[seen[slot] - serial].steps <= steps:
                continue
            stride = _HALF_STEPS[action] * layout.step_length / 2
            dx = stride * (start.cos * _COS[direction] - start.sin * _SIN[direction])
            dy = stride * (start.sin * _COS[direction] + start.cos * _SIN[direction])
            x, y, outcome = travel(layout, node.x, node.y, dx, dy)
            if outcome == target:
                return int(steps)
            if outcome != MOVING:
                continue
            remaining = _remaining(layout, start, target, corners, x, y)
            child = nodes[count]
            child.x, child.y, child.key, child.direction = x, y, key, direction
            child.steps, child.remaining = steps, remaining
            seen[slot] = serial + count
            # A lower estimate is still a bound, and stays within the ring of queues.
            estimate = min(max(steps + _whole_steps(remaining), length), length + _QUEUES - 1)
            _enqueue(nodes, queues, estimate, count)
            count += 1
            waiting += 1
    return OUT_OF_REACH


@inlined
def _remaining(
    layout: Layout, start: Record, target: int, corners: NDArray[np.float64], x: float, y: float
) -> float:
    if target == GOAL:
        return steps_to_goal_at_least(layout, start, corners, x, y)
    return steps_to_crash_at_least(layout, start, x, y)


@inlined
def _whole_steps(bound: float) -> int:
    return max(1, math.ceil(min(bound, MAX_STEPS) - _SLACK))


@inlined
def _slot(nodes: Records, seen: NDArray[np.int64], serial: int, key: int, direction: int) -> int:
    """Where in the hash table a pose is, or else belongs."""
    mask = len(seen) - 1
    bits = (key * _DIRECTIONS + direction) * 0x2545F4914F6CDD1D
    slot = ((bits ^ (bits >> 32)) * 0x2545F4914F6CDD1D >> 32) & mask
    while seen[slot] >= serial:
        node = nodes[seen[slot] - serial]
        if node.key == key and node.direction == direction:
            break
        slot = (slot + 1) & mask
    return slot


@inlined
def _enqueue(nodes: Records, queues: NDArray[np.int64], estimate: int, index: int) -> None:
    """Put a node first in its queue, or second if the first is nearer the target."""
    node, first = nodes[index], queues[estimate % _QUEUES]
    if first != _NONE and nodes[first].remaining < node.remaining:
        node.next = nodes[first].next
        nodes[first].next = index
    else:
        node.next = first
        queues[estimate % _QUEUES] = index
