"""The transitions that each run of a population has seen, and batches of them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from agents.arrays import Array, State, aligned_zeros, grown
from agents.fused.vectors import WIDTH, at, load, prefetch, start_of, store
from agents.learner import Step
from agents.randomness import below
from robot_nav.jit import in_place_kernel, inlined, subroutine

# A transition is one row of float32, so that reading it at random costs one cache miss. After these columns
# come the inputs, the next inputs, and for some runs the next state's mask, this state's, and the next Q*.
REWARD, CONTINUES, ACTION, OWNER, FIRST_INPUT = range(5)
EVERYONE = -1  # the owner of a transition that trains all of a run's estimators
SPARE_ROWS = 64


@inlined
def _list(rows: Array, lists: Array, counts: Array, run: int, index: int) -> None:
    """Enter a transition in its action's list, or in the only list."""
    group = int(rows[run, index, ACTION]) if counts.shape[1] > 1 else 0
    lists[run, group, counts[run, group]] = index
    counts[run, group] += 1


@in_place_kernel
def _list_anew(rows: Array, lists: Array, counts: Array, run: int, size: int) -> None:
    for group in range(counts.shape[1]):
        counts[run, group] = 0
    for index in range(size):
        _list(rows, lists, counts, run, index)


@in_place_kernel
def _append(
    rows: Array,
    follows: Array,
    lists: Array,
    counts: Array,
    totals: Array,
    bounds: Array,
    streams: Array,
    owners: int,
    live: Array,
    inputs: Array,
    actions: Array,
    rewards: Array,
    next_inputs: Array,
    terminated: Array,
    truncated: Array,
) -> None:
    sizes, forgotten, episodes = totals[0], totals[1], totals[2]
    n_inputs = inputs.shape[2]
    for run in range(len(live)):
        if not live[run]:
            continue
        index = sizes[run]
        rows[run, index, REWARD] = rewards[run]
        rows[run, index, CONTINUES] = not terminated[run]
        rows[run, index, ACTION] = actions[run]
        rows[run, index, OWNER] = below(streams, run, owners) if owners > 1 else EVERYONE
        for column in range(n_inputs):
            rows[run, index, FIRST_INPUT + column] = inputs[run, 0, column]
        for column in range(next_inputs.shape[2]):
            rows[run, index, FIRST_INPUT + n_inputs + column] = next_inputs[run, 0, column]
        follows[run, index] = False
        if index and index + forgotten[run] > bounds[run, episodes[run]]:
            follows[run, index - 1] = True
        _list(rows, lists, counts, run, index)
        sizes[run] += 1
        if terminated[run] or truncated[run]:
            episodes[run] += 1
            bounds[run, episodes[run]] = sizes[run] + forgotten[run]


@in_place_kernel
def _forget(
    rows: Array,
    follows: Array,
    notes: Array,
    lists: Array,
    counts: Array,
    totals: Array,
    limit: int,
    chosen: Array,
) -> None:
    """Drop a quarter at once, since each drop renumbers the rest and indexes over them must be rebuilt."""
    sizes, forgotten = totals[0], totals[1]
    keep = limit - limit // 4
    for run in range(len(sizes)):
        if chosen[run] and sizes[run] > limit:
            dropped = sizes[run] - keep
            for index in range(keep):
                for column in range(rows.shape[2]):
                    rows[run, index, column] = rows[run, dropped + index, column]
                follows[run, index] = follows[run, dropped + index]
                for column in range(notes.shape[2]):
                    notes[run, index, column] = notes[run, dropped + index, column]
            notes[run, keep : sizes[run]] = 0
            sizes[run] = keep
            forgotten[run] += dropped
            _list_anew(rows, lists, counts, run, keep)


@subroutine
def gather(stored: Array, ids: Array, valid: Array, rows: Array) -> None:
    """rows[run, place] = stored[run, ids[run, place]], wherever `valid`."""
    (runs, size), (_, capacity, width) = ids.shape, stored.shape
    for run in range(runs):
        following = min(run + 1, runs - 1)  # whose rows are asked for while this run's are copied
        for place in range(size):
            prefetch(at(start_of(stored), (following * capacity + ids[following, place]) * width), width)
            if valid[run, place]:
                source = at(start_of(stored), (run * capacity + ids[run, place]) * width)
                target = at(start_of(rows), (run * size + place) * width)
                if width < WIDTH:
                    for column in range(width):
                        target[column] = source[column]
                    continue
                for column in range(0, width, WIDTH):
                    first = min(column, width - WIDTH)  # the last vector overlaps the one before
                    store(target, first, load(source, first))


@in_place_kernel
def _fill(stored: Array, ids: Array, valid: Array, rows: Array) -> None:
    gather(stored, ids, valid, rows)


def packed(
    rewards: Array, continues: Array, actions: Array, owners: Array, inputs: Array, next_inputs: Array
) -> Array:
    """Transitions as rows."""
    return np.column_stack([rewards, continues, actions, owners, inputs, next_inputs]).astype(np.float32)


class Transitions(NamedTuple):
    """The fields of stored transitions, all as float32."""

    inputs: Array
    actions: Array
    owners: Array
    next_inputs: Array
    continues: Array


class Batch:
    """B stored transitions for each run. Every array is (runs, B), and the inputs (runs, B, F).

    Runs may have fewer than B. `valid` is False in the padding. A replay fills the same batch again and again.
    """

    def __init__(self, memory: "Memory", size: int) -> None:
        runs, _, width = memory.rows.shape
        self.memory = memory
        self.ids = np.zeros((runs, size), np.int64)
        self.valid = np.zeros((runs, size), np.bool_)
        self.rows = rows = np.zeros((runs, size, width), np.float32)
        self.inputs, self.next_inputs = rows[..., memory.inputs], rows[..., memory.next_inputs]
        self.rewards, self.continues = rows[..., REWARD], rows[..., CONTINUES]
        # Whole numbers as they are stored, in float32, for kernels. Python has `actions` and `owners`.
        self.action_column, self.owner_column = rows[..., ACTION], rows[..., OWNER]

    def copy(self) -> "Batch":
        twin = Batch(self.memory, self.ids.shape[1])
        twin.ids[:], twin.valid[:], twin.rows[:] = self.ids, self.valid, self.rows
        return twin

    @property
    def actions(self) -> Array:
        return self.action_column.astype(np.intp)

    @property
    def owners(self) -> Array:
        """The estimator that each transition trains, or `EVERYONE`."""
        return self.owner_column.astype(np.intp)

    def trains(self, estimators: int) -> Array:
        """(estimators, runs, B) whether each estimator is to learn from each transition."""
        owners = self.owner_column
        return np.asarray(
            self.valid & ((owners == EVERYONE) | (owners == np.arange(estimators)[:, None, None]))
        )

    @property
    def next_actions(self) -> Array:
        """The action of the transition that was stored after each of these."""
        return self.memory.at(np.arange(len(self.ids))[:, None], self.ids + 1).actions.astype(np.intp)

    @property
    def legal(self) -> Array:
        """(runs, B, actions) which actions could have been taken, if the memory keeps that."""
        return np.asarray(self.rows[..., self.memory.legal] > 0)

    @property
    def next_legal(self) -> Array:
        """(runs, B, actions) which actions may be taken in the next state, on a task with masks."""
        return np.asarray(self.rows[..., self.memory.next_legal] > 0)

    @property
    def next_q_star(self) -> Array:
        """(runs, B, actions) the true values of the next state. Only an oracle control's memory has them."""
        return self.rows[..., self.memory.next_q_star]

    @property
    def flat(self) -> Array:
        """The transitions' places in a flattened (runs, capacity) array."""
        return np.asarray(self.ids + self.memory.first_rows)


class Memory:
    """Transitions in arrays of (runs, capacity, ...), each run's in order of arrival.

    Args:
        masked, told: The number of actions if each next state's mask is kept, and if its Q* is. Otherwise 0.
        masked_now: The same for the mask of the state that the action was taken in.
        limit: The most transitions that a run keeps; 0 keeps all.
        notes: How many numbers are kept about each transition that change as it is replayed.
        groups: The number of actions, to list the transitions by action, or 1 for a single list.
        owners: With more than 1, each transition is given to one of this many estimators, at random.
    """

    _COLUMNS = ("rows", "follows", "notes")

    def __init__(
        self,
        streams: Array,
        n_inputs: int,
        masked: int = 0,
        masked_now: int = 0,
        told: int = 0,
        limit: int = 0,
        notes: int = 0,
        groups: int = 1,
        owners: int = 1,
    ) -> None:
        runs = len(streams)
        self.streams, self.limit, self.owners = streams, limit, owners
        self.keeps_legal = masked_now > 0
        self.inputs = slice(FIRST_INPUT, FIRST_INPUT + n_inputs)
        self.next_inputs = slice(self.inputs.stop, self.inputs.stop + n_inputs)
        self.next_legal = slice(self.next_inputs.stop, self.next_inputs.stop + masked)
        self.legal = slice(self.next_legal.stop, self.next_legal.stop + masked_now)
        self.next_q_star = slice(self.legal.stop, self.legal.stop + told)
        self.rows = aligned_zeros((runs, 1, self.next_q_star.stop))
        self.follows = np.zeros((runs, 1), np.bool_)  # the next row is the same episode's next step
        self.notes = np.zeros((runs, 1, max(notes, 1)), np.float32)  # see `LaterSteps`
        self.totals = np.zeros((3, runs), np.int64)
        self.sizes, self.forgotten, self.episodes = self.totals
        # Episode e is steps bounds[e] to bounds[e + 1] of the run, counting those that are forgotten.
        self.bounds = np.zeros((runs, 1), np.int64)
        self.lists = np.zeros((runs, groups, 1), np.int32)
        self.counts = np.zeros((runs, groups), np.int64)
        self._reserve()
        self._batch = Batch(self, 0)

    def add(self, step: Step, legal: Array | None = None) -> None:
        if not self._room:
            self._reserve()
        self._room -= 1
        next_x = step.next_x
        if step.next_legal is not None:
            next_x = np.concatenate([next_x, step.next_legal[:, None]], -1)
            if legal is not None and self.keeps_legal:
                next_x = np.concatenate([next_x, legal[:, None]], -1)
        _append(
            self.rows, self.follows, self.lists, self.counts, self.totals, self.bounds, self.streams, self.owners,
            step.live, step.x, step.action, step.reward, next_x, step.terminated, step.truncated,
        )  # fmt: skip

    def forget(self, chosen: Array) -> None:
        """Bring the chosen runs back within the limit."""
        if self.limit:
            _forget(
                self.rows, self.follows, self.notes, self.lists, self.counts, self.totals, self.limit, chosen
            )

    def _reserve(self) -> None:
        self._room = SPARE_ROWS
        # One more row lets λ-returns read past the last step before masking it out.
        capacity = int(self.sizes.max()) + SPARE_ROWS + 1
        for name in self._COLUMNS:
            setattr(self, name, grown(getattr(self, name), capacity))
        self.lists = grown(self.lists, capacity, axis=2)
        self.bounds = grown(self.bounds, int(self.episodes.max()) + SPARE_ROWS + 1)
        self.first_rows = np.arange(len(self.rows))[:, None] * self.rows.shape[1]

    def batch(self, size: int) -> Batch:
        """A batch to fill. Making one takes longer than filling it, so the last one is used again if it fits."""
        if self._batch.ids.shape[1] != size:
            self._batch = Batch(self, size)
        return self._batch

    def fill(self, batch: Batch) -> None:
        """Give a batch the transitions that its `ids` name."""
        _fill(self.rows, batch.ids, batch.valid, batch.rows)

    @property
    def outcomes(self) -> Array:
        """(runs, capacity, ...) with at least the columns REWARD, CONTINUES and ACTION."""
        return self.rows

    def at(self, runs: Array, ids: Array) -> "Transitions":
        """Copies of some stored transitions."""
        rows = self._rows_at(runs, ids)
        return Transitions(
            rows[..., self.inputs],
            rows[..., ACTION],
            rows[..., OWNER],
            rows[..., self.next_inputs],
            rows[..., CONTINUES],
        )

    def _rows_at(self, runs: Array, ids: Array) -> Array:
        return np.asarray(self.rows.reshape(-1, self.rows.shape[2]).take(runs * self.capacity + ids, axis=0))

    def tell_q_star(self, runs: Array, ids: Array, q_star: Array) -> None:
        self.rows[runs, ids, self.next_q_star] = q_star

    def in_finished_episodes(self) -> Array:
        """(runs,) how many transitions are stored, but for those of an episode in progress."""
        return np.asarray(self.bounds[np.arange(len(self.bounds)), self.episodes] - self.forgotten)

    @property
    def steps(self) -> Array:
        """(runs,) how many each run has taken."""
        return np.asarray(self.sizes + self.forgotten)

    @property
    def capacity(self) -> int:
        return int(self.rows.shape[1])

    def _stored(self) -> Array:
        """(runs, capacity) the places that hold a transition."""
        return np.asarray(np.arange(self.rows.shape[1]) < self.sizes[:, None])

    def state(self) -> State:
        """The runs' transitions one run after another, without padding."""
        stored = self._stored()
        columns = {name: getattr(self, name)[stored] for name in self._COLUMNS}
        return {**columns, "totals": self.totals.T, "bounds": self.bounds[:, : self.episodes.max() + 1]}

    @classmethod
    def state_of_runs(cls, state: State, runs: Sequence[int]) -> State:
        ends = np.cumsum([0, *state["totals"][:, 0]])
        rows = np.concatenate([np.arange(ends[run], ends[run + 1]) for run in runs])
        return {name: array[rows if name in cls._COLUMNS else list(runs)] for name, array in state.items()}

    def restore(self, state: State) -> None:
        self.totals[:], self.bounds = state["totals"].T, state["bounds"].copy()
        self._reserve()
        stored = self._stored()
        for name in self._COLUMNS:
            column = getattr(self, name)
            column[stored] = state[name].reshape(-1, *column.shape[2:])
        for run, size in enumerate(self.sizes.tolist()):
            _list_anew(self.rows, self.lists, self.counts, run, size)
