"""Cached λ-returns: targets that look ahead through notes that are left on the stored transitions.

Whenever a transition is replayed, its new target is noted beside it. The step before it can then use that
target in place of the next state's value, so that a reward travels back through many steps at little cost.
Backward replay renews each note just before it is read, which gives Peng's Q(λ). With any other replay a note may
be stale: it is as old as its step's last replay. `n_step.py` has the targets that are always fresh.
"""

import numpy as np

from agents.arrays import Array
from agents.fused.memory import Batch
from agents.q_learning.parts import Parts

# The notes on a transition. Only a rule with traces keeps more than the first.
RETURN, JUDGES_RETURN, ACTION_GAP = range(3)


def _notes(batch: Batch) -> Array:
    """A row of notes for each place in `Batch.flat`."""
    return batch.memory.notes.reshape(-1, batch.memory.notes.shape[-1])


class LaterSteps:
    def __init__(self, parts: Parts) -> None:
        self.traces, self.guide = parts.rule.traces, parts.rule.guide
        judges = (np.arange(parts.estimators) > 0)[:, None, None] & self.guide
        self.lambdas = np.where(judges, 0, parts.settings.td_lambda).astype(np.float32)
        self.columns = np.where(judges & self.traces, JUDGES_RETURN, RETURN)

    def mixed_in(self, batch: Batch, next_value: Array, next_q: Array) -> Array:
        """(1 - λ) V(s') + λ G', where G' is the latest target of the episode's next step.

        With traces, λ is 1 wherever the next action was the one that the guide now prefers in `next_q`, as in
        Watkins's Q(λ). The next step also gets a note of how far its action falls short of that one.
        """
        memory, later, lambdas = batch.memory, batch.flat + 1, self.lambdas
        notes = _notes(batch)
        follows = memory.follows.take(batch.flat) & batch.valid
        if self.traces:
            gaps = next_q.max(-1) - np.take_along_axis(next_q, batch.next_actions[..., None], -1)[..., 0]
            notes[later[follows], ACTION_GAP] = gaps[follows]
            lambdas = np.where(gaps == 0, np.float32(1), lambdas)
        return np.where(follows, next_value + lambdas * (notes[later, self.columns] - next_value), next_value)

    def note(self, batch: Batch, targets: Array) -> None:
        notes, places = _notes(batch), batch.flat[batch.valid]
        notes[places, RETURN] = (targets[0] if self.guide else targets.mean(0))[batch.valid]
        if self.traces:
            notes[places, JUDGES_RETURN] = targets[1:].mean(0)[batch.valid]

    @staticmethod
    def action_gaps(batch: Batch) -> Array:
        """(runs, B) max Q(s, ·) - Q(s, a) of the guide, as last noted. It is 0 at an episode's first step."""
        return np.asarray(_notes(batch)[batch.flat, ACTION_GAP])
