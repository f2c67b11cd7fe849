"""Fill batches from the memory's rows, for each way of replaying in `agents/q_learning/replay.py`."""

from collections.abc import Iterator

import numpy as np

from agents.arrays import Array
from agents.fused.memory import Batch, Memory, gather
from agents.fused.vectors import at, prefetch, start_of
from agents.randomness import below
from robot_nav.jit import in_place_kernel, kernel


@in_place_kernel
def _draw(
    stored: Array,
    lists: Array,
    counts: Array,
    streams: Array,
    learning: Array,
    ids: Array,
    valid: Array,
    rows: Array,
) -> None:
    runs, groups = counts.shape
    size = ids.shape[1] // groups
    # All places in the lists are drawn first and read afterwards, so that their waits for memory overlap.
    for run in range(runs):
        for group in range(groups):
            count = counts[run, group] if learning[run] else 0
            for place in range(group * size, (group + 1) * size):
                valid[run, place] = count > 0
                if count:
                    ids[run, place] = below(streams, run, count)
                    prefetch(
                        at(start_of(lists), (run * groups + group) * lists.shape[2] + ids[run, place]), 1
                    )
    for run in range(runs):
        for group in range(groups):
            for place in range(group * size, (group + 1) * size):
                if valid[run, place]:
                    ids[run, place] = lists[run, group, ids[run, place]]
    gather(stored, ids, valid, rows)


def at_random(memory: Memory, size: int, streams: Array, learning: Array) -> Batch:
    """`size` transitions from each of the memory's lists, drawn with replacement."""
    batch = memory.batch(size * memory.counts.shape[1])
    _draw(memory.rows, memory.lists, memory.counts, streams, learning, batch.ids, batch.valid, batch.rows)
    return batch


@in_place_kernel
def _take(
    stored: Array, sizes: Array, age: int, chosen: Array, ids: Array, valid: Array, rows: Array
) -> None:
    for run in range(len(sizes)):
        valid[run, 0] = chosen[run]
        ids[run, 0] = sizes[run] - age if chosen[run] else 0
    gather(stored, ids, valid, rows)


def newest(memory: Memory, chosen: Array, age: int = 1) -> Batch:
    """A batch of one step for each chosen run: its newest, at `age` 1."""
    batch = memory.batch(1)
    _take(memory.rows, memory.sizes, age, chosen, batch.ids, batch.valid, batch.rows)
    return batch


def episode_lengths(memory: Memory, chosen: Array) -> Array:
    """(runs,) how many steps of each chosen run's newest episode are stored."""
    starts = memory.bounds[np.arange(len(chosen)), memory.episodes - 1] - memory.forgotten
    return np.asarray((memory.sizes - np.maximum(starts, 0)) * chosen)


@kernel
def _choose(bounds: Array, totals: Array, streams: Array, learning: Array, window: int, spans: Array) -> None:
    """Fill (runs, n, 2) `spans` with the end and length of the newest episode, and of a random choice of others."""
    forgotten, episodes = totals[1], totals[2]
    for run in range(len(learning)):
        if not learning[run]:
            continue
        newest = episodes[run] - 1
        oldest = max(newest + 1 - window, 0) if window else 0
        while bounds[run, oldest + 1] <= forgotten[run]:
            oldest += 1
        others = newest - oldest
        wanted = min(spans.shape[1] - 1, others)
        taken = np.zeros(others, np.bool_)
        for place in range(wanted + 1):
            episode = newest
            if place:  # Floyd's way to draw without replacement
                last = others - wanted + place - 1
                drawn = below(streams, run, last + 1)
                drawn = last if taken[drawn] else drawn
                taken[drawn] = True
                episode = oldest + drawn
            spans[run, place, 0] = bounds[run, episode + 1] - forgotten[run]
            spans[run, place, 1] = bounds[run, episode + 1] - max(bounds[run, episode], forgotten[run])


@in_place_kernel
def step_back(
    stored: Array, spans: Array, begun: Array, current: Array, ids: Array, valid: Array, rows: Array
) -> int:
    """Take one step back in each of the episodes in `current`, and begin a waiting one where one has run out.

    Returns how many places the next batch needs.
    """
    needed = 0
    for run in range(len(ids)):
        for place in range(ids.shape[1]):
            if current[run, place, 1] == 0 and begun[run] < spans.shape[1]:
                current[run, place, 0], current[run, place, 1] = (
                    spans[run, begun[run], 0],
                    spans[run, begun[run], 1],
                )
                begun[run] += 1
            valid[run, place] = current[run, place, 1] > 0
            if valid[run, place]:
                current[run, place, 0] -= 1
                current[run, place, 1] -= 1
                ids[run, place] = current[run, place, 0]
            if current[run, place, 1]:
                needed = max(needed, place + 1)
        if begun[run] < spans.shape[1] and spans[run, begun[run], 1]:
            needed = ids.shape[1]
    gather(stored, ids, valid, rows)
    return needed


def some_episodes(memory: Memory, count: int, window: int, streams: Array, learning: Array) -> Array:
    """(runs, count, 2) the end and length of the newest episode, and of others among the latest `window`."""
    spans = np.zeros((len(learning), min(count, int(memory.episodes.max())), 2), np.int64)
    _choose(memory.bounds, memory.totals, streams, learning, window, spans)
    return spans


def backwards(memory: Memory, spans: Array, side_by_side: int) -> Iterator[Batch]:
    """Through the episodes from last step to first. A batch holds one step from each of `side_by_side` of them."""
    runs, size = len(spans), min(side_by_side, spans.shape[1])
    begun, current = np.zeros(runs, np.int64), np.zeros((runs, size, 2), np.int64)
    while size:
        batch = memory.batch(size)
        size = step_back(memory.rows, spans, begun, current, batch.ids, batch.valid, batch.rows)
        yield batch
