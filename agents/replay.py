"""Off-line replay: which stored transitions are learned from after an episode, and in what order."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
from numpy.random import Generator

from agents.arrays import Array, kernel
from agents.memory import Batch, Memory
from agents.settings import Settings

DRAWS_AT_ONCE = 4096


def sweep(memory: Memory, episodes: Array) -> Iterator[Batch]:
    """The (runs, n) `episodes` from last step to first: a batch is the steps equally far from their ends."""
    runs = np.arange(len(episodes))[:, None]
    ends = memory.bounds[runs, episodes + 1]
    lengths = np.where(episodes < 0, 0, ends - memory.bounds[runs, episodes])
    # With the longest first, batches narrow as the short episodes run out.
    order = np.argsort(-lengths, axis=1, kind="stable")
    ends, lengths = ends[runs, order], lengths[runs, order]
    longest = lengths.max(0)
    widths = np.searchsorted(-longest, -np.arange(longest[0]))
    for depth, width in enumerate(widths.tolist()):
        valid = lengths[:, :width] > depth
        yield Batch(memory, (ends[:, :width] - (depth + 1)) * valid, valid, valid[:, 0])


def backward(memory: Memory, settings: Settings, streams: Sequence[Generator]) -> Iterator[Batch]:
    """Lin's replay, over the newest episode and as many of the others, drawn at random, as the pass allows."""
    newest = memory.episodes - 1
    others = min(settings.replay_episodes - 1, newest)
    episodes = np.full((len(streams), others + 1), -1)
    episodes[:, 0] = newest
    for run, stream in enumerate(streams):
        kept = min(newest, int(np.searchsorted(memory.bounds[run, 1 : newest + 1], 0, side="right")))
        count = newest - kept
        chosen = np.arange(count) if count <= others else stream.choice(count, others, replace=False)
        episodes[run, 1 : 1 + len(chosen)] = kept + np.sort(chosen)
    return sweep(memory, episodes)


@kernel
def _pick(draws: Array, by_action: Array, counts: Array, ids: Array) -> None:
    runs, updates, actions, size = draws.shape
    for run in range(runs):
        for action in range(actions):
            count = counts[run, action]
            for update in range(updates):
                for place in range(size):
                    rank = int(draws[run, update, action, place] * count)
                    ids[update, run, action * size + place] = by_action[run, action, rank] if count else 0


def uniform(memory: Memory, settings: Settings, streams: Sequence[Generator]) -> Iterator[Batch]:
    """`updates` batches, each with `batch_size` transitions per action, drawn with replacement."""
    runs, actions = memory.action_counts.shape
    size = settings.batch_size
    valid = np.repeat(memory.action_counts > 0, size, axis=1)
    active = memory.sizes > 0
    block = max(1, DRAWS_AT_ONCE // (actions * size))
    for done in range(0, settings.updates, block):
        updates = min(block, settings.updates - done)
        draws = np.empty((runs, updates, actions, size), np.float32)
        for stream, out in zip(streams, draws, strict=True):
            stream.random(dtype=np.float32, out=out)
        ids = np.empty((updates, runs, actions * size), np.int64)
        _pick(draws, memory.by_action, memory.action_counts, ids)
        for batch in ids:
            yield Batch(memory, batch, valid, active, grouped=True)


def none(memory: Memory, settings: Settings, streams: Sequence[Generator]) -> Iterator[Batch]:
    """No replay: each step of the newest episode once, in the order taken."""
    starts = memory.bounds[:, memory.episodes - 1, None]
    lengths = memory.sizes[:, None] - starts
    for step in range(lengths.max()):
        valid = lengths > step
        yield Batch(memory, (starts + step) * valid, valid, valid[:, 0])


REPLAYS: dict[str, Callable[[Memory, Settings, Sequence[Generator]], Iterator[Batch]]] = {
    "backward": backward,
    "uniform": uniform,
    "none": none,
}
