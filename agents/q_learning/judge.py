"""The judge: one more estimator, which learns what the agent's greedy policy is worth.

Most cures restore the policy by pushing values down, and so trade true values for a good policy. With a judge, the
agent's own values only have to rank the actions. The judge takes no max and pays no cost, so it has no reason to be
too high or too low. It has no effect on what the agent does or learns.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from agents.approximators import Approximator
from agents.arrays import Array
from agents.fused.memory import EVERYONE, Batch
from agents.options import Settings
from agents.q_learning.parts import Parts
from agents.q_learning.update import Targets
from agents.rules import RULES
from robot_nav.jit import kernel

Ranking = Callable[[Array, Array], Array]
"""The agent's own (runs, B, actions) values, from inputs and a mask of those that matter."""
_CURES_OFF = {
    "rule": "max",
    "estimators": 0,
    "td_lambda": 0.0,
    "pseudo_cost": 0.0,
    "auto_cost": "none",
    "pessimism": 0.0,
}
JUDGES_STEPS = 3
_OWN_TARGETS = {"n_step": JUDGES_STEPS, "trace": "tree-backup", "action_gap": 0.0, "fading_cost": 0.0}


@kernel
def _at_best(ranking: Array, values: Array) -> Array:
    """(runs, B) values of the actions that rank first. It is `at_best`, which numpy is slow at in small batches."""
    found = np.empty(ranking.shape[:2], np.float32)
    for run in range(ranking.shape[0]):
        for place in range(ranking.shape[1]):
            best = 0
            for action in range(1, ranking.shape[2]):
                best = action if ranking[run, place, action] > ranking[run, place, best] else best
            found[run, place] = values[run, place, best]
    return found


class Judge(Targets):
    """Its target is r + γ J(s', a'), where a' is the agent's choice. Tree backup takes it up to three steps on."""

    def __init__(self, agent: Parts, guide: Approximator, ranking: Ranking, gammas: Sequence[float]) -> None:
        users = agent.approximator.keyword_options()
        changed = {name: value for name, value in (_CURES_OFF | _OWN_TARGETS).items() if name not in users}
        parts = replace(agent, settings=Settings(agent.settings, **changed), rule=RULES["max"])
        problem = replace(guide.problem)  # with a unit of value of its own
        made = parts.approximator(problem, parts.settings, 1, guide.streams, guide.device, parts.copies)
        super().__init__(parts, made, gammas)
        self.ranking = ranking
        # Valuing one policy is the easier job, so it can skip every other turn of a replay that draws at random.
        self.every = 2 if (self.settings.replay, self.settings.learn_every) == ("uniform", "step") else 1

    def _next_value(self, batch: Batch) -> tuple[Array, Array]:
        if self.settings.oracle != "none":
            return super()._next_value(batch)
        ranking = self.ranking(batch.next_inputs, batch.valid)
        return _at_best(self._legal_only(batch, ranking), self._next_q(batch)[0])[None], ranking[None]

    def learn(self, batch: Batch, passes: Array) -> None:
        """From a batch that the agent has done with."""
        is_due = passes % self.every == 0
        if is_due.any():
            batch.valid &= is_due[:, None]
            batch.owner_column[:] = EVERYONE
            self.approximator.fit(batch, self(batch))

    def lifted(self, ranking: Array, inputs: Array, live: Array, legal: Array | None) -> Array:
        """The agent's values, moved together so that its choice has the judge's value."""
        choices = ranking if legal is None else np.where(legal, ranking, -np.inf)
        lift = _at_best(choices, self.approximator.predict(inputs, live)[0] - ranking)
        return np.asarray(ranking + lift[..., None])
