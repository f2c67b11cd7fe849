"""Q-learning's update: the target, the TD error and the loss. Below them, each cure takes its place in the target.

Tables, the compiled networks and torch's networks all learn by these three functions.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from agents.approximators import Approximator
from agents.approximators.shared_options import slowing
from agents.arrays import Array, State
from agents.fused.memory import Batch
from agents.q_learning import pseudo_cost
from agents.q_learning.bounds import Bounds
from agents.q_learning.later_steps import LaterSteps
from agents.q_learning.n_step import NStep
from agents.q_learning.parts import Parts
from agents.rules.formulas import maximum
from robot_nav.jit import in_place_kernel, inlined, kernel

LOWEST = np.float32(-1e30)  # stands for the value of a masked action


@inlined
def td_target(reward: float, gamma: float, next_value: float, continues: bool) -> float:
    """The target of Q-learning. After a terminal step there is no next state, and it is the reward alone."""
    return reward + gamma * next_value if continues else reward


@inlined
def td_error(target: Any, value: Any) -> Any:
    """δ: how far the target lies above Q(s, a). A table moves its entry by a share of it."""
    return target - value


@inlined
def loss(error: complex, limit: float) -> complex:
    """What a network descends: δ²/2. With a finite `limit` it is Huber's loss, which is a straight line beyond that.

    Read `error` as a plain number. Its tiny imaginary part is only how `agents.fused` finds the loss's slope.
    """
    size = error if error.real > 0 else -error
    return limit * (size - 0.5 * limit) if size.real > limit else 0.5 * size * size


@in_place_kernel
def _td_targets(rewards: Array, gammas: Array, next_values: Array, continues: Array, targets: Array) -> None:
    """Fill (estimators, runs, B) `targets`. `next_values` may have one row for all estimators."""
    for estimator in range(len(gammas)):
        next_value = next_values[min(estimator, len(next_values) - 1)]
        for run in range(rewards.shape[0]):
            for i in range(rewards.shape[1]):
                targets[estimator, run, i] = td_target(
                    rewards[run, i], gammas[estimator, run], next_value[run, i], continues[run, i] > 0
                )


@kernel
def _shortfalls(best: Array, q: Array, actions: Array) -> Array:
    """(estimators, runs, B) `best` - Q(action). `best` may have one row for all estimators."""
    gaps = np.empty(q.shape[:3], np.float32)
    for row, run, i in np.ndindex(gaps.shape):
        gaps[row, run, i] = best[min(row, len(best) - 1), run, i] - q[row, run, i, int(actions[run, i])]
    return gaps


def among_legal(value: Callable[[Array], Array], q: Array, legal: Array) -> Array:
    """`value` of the legal actions alone, so that no rule needs to know of masks. `legal` is (runs, B, actions)."""
    counts = legal.sum(-1)
    legal_first = np.take_along_axis(q, np.argsort(~legal, axis=-1, kind="stable")[None], -1)
    result = np.zeros((1, *counts.shape), np.float32)  # where no action is legal, the episode has ended
    for count in np.flatnonzero(np.bincount(counts.ravel())[1:]) + 1:
        result = np.where(counts == count, value(legal_first[..., :count]), result)
    return result


class Targets:
    """Call it with a batch for its (estimators, runs, B) targets."""

    def __init__(self, parts: Parts, approximator: Approximator, gammas: Sequence[float]) -> None:
        self.parts, self.settings, self.approximator = parts, parts.settings, approximator
        self.problem = problem = approximator.problem
        self.gammas = np.tile(np.array(gammas, np.float32), (parts.estimators, 1))
        self.cured = np.ones((parts.estimators, 1, 1), np.float32)  # 1 for the estimators that cures apply to
        if parts.rule.guide:
            self.gammas[0], self.cured[1:] = self.settings.get("guide_gamma", self.gammas[0]), 0
        self.later_steps = LaterSteps(parts) if parts.notes else None
        self.n_step = NStep(parts, self.gammas, self.cured) if parts.cures.n_step > 1 else None
        self.bounds = (
            Bounds(problem.value_low, problem.value_high, self.gammas.max(0)) if parts.cures.bounded else None
        )
        self.action_gap = parts.cures.action_gap
        self.residuals = pseudo_cost.NoiseFromResiduals(problem.runs)
        self.rule = parts.bound_rule(problem.value_scale)
        self.adapts = getattr(approximator, "adaptive", None) is not None
        self.has_costs = bool(self.settings.pseudo_cost or parts.cures.fading_cost)
        self.costs = np.tile(self.cured[..., 0] * np.float32(self.settings.pseudo_cost), problem.runs)

    def __call__(self, batch: Batch) -> Array:
        if self.adapts or self.parts.cures.fading_cost:
            self._follow_scale(batch)
        if self.n_step:
            next_value = self.n_step.value_ahead(batch, self._next_value, self._next_policy, self.costs)
        else:
            next_value, q = self._next_value(batch)
        if self.later_steps:
            next_value = self.later_steps.mixed_in(batch, next_value, self._legal_only(batch, q[0]))
        targets = np.empty((len(self.gammas), *batch.ids.shape), np.float32)
        next_value = np.ascontiguousarray(next_value, np.float32)
        _td_targets(batch.rewards, self.gammas, next_value, batch.continues, targets)
        if self.has_costs:
            targets -= self.costs[..., None] * batch.continues
        if self.bounds:
            self.bounds.clip(batch.rewards, batch.continues, batch.valid, targets)
        if self.later_steps:
            self.later_steps.note(batch, targets)
        if self.action_gap:  # advantage learning; Bellemare and others (2016)
            targets -= self.cured * (self.action_gap * self._gaps(batch))
        return targets

    def _follow_scale(self, batch: Batch) -> None:
        """Bring up to date all that is measured in the unit of value, or goes by the step size."""
        settings, scale = self.settings, self.problem.value_scale
        if self.parts.rule.options:
            self.rule = self.parts.bound_rule(scale)
        if self.has_costs:
            # A network's noise is about its step size times the spread of its targets. Ours is the cost to match.
            fading = self.parts.cures.fading_cost * scale / slowing(settings, batch.memory)
            fixed = settings.pseudo_cost * scale if self.adapts else settings.pseudo_cost
            self.costs[:] = self.cured[..., 0] * (fixed + fading)

    def _next_value(self, batch: Batch) -> tuple[Array, Array]:
        """V(s') by the rule, and the `_next_q` that it was worked out from."""
        q = self._next_q(batch)
        if self.settings.oracle != "none":
            value = self._oracle_value(batch, q)
        else:
            value = self._over_actions(self.rule, batch, q)
        if self.settings.auto_cost != "none":
            value = value - self.cured * self._over_actions(self._lemma_cost, batch, self._valuing_rows(q))
        return value, q

    def _gaps(self, batch: Batch) -> Array:
        """V(s) - Q(s, a) at each transition's own state, by each estimator's target network if it has one."""
        parts, approximator = self.parts, self.approximator
        if not parts.reads_gaps:
            return LaterSteps.action_gaps(batch)
        q = (approximator.predict_frozen if parts.copies else approximator.predict)(batch.inputs, batch.valid)
        if parts.reads == "copies":
            q = q.mean(0, keepdims=True)
        value = self.rule if parts.rule.is_soft else maximum
        best = among_legal(value, q, batch.legal) if self.problem.masked else value(q)
        gaps = _shortfalls(best, q, batch.action_column)
        if parts.rule.is_soft:  # Munchausen's bonus, τ log π(a | s), is minus this gap.
            gaps = np.minimum(gaps, -self.settings.bonus_floor * self.problem.value_scale[:, None])
        return np.asarray(gaps)

    def _next_q(self, batch: Batch) -> Array:
        """The next states' values, in the rows that the rule reads."""
        approximator, reads = self.approximator, self.parts.reads
        if reads in ("pair", "both"):
            return np.concatenate([approximator.predict_next(batch), approximator.predict_copies(batch)])
        q = approximator.predict_copies(batch) if self.parts.copies else approximator.predict_next(batch)
        if reads == "previous":
            return np.concatenate([approximator.predict_previous(batch), q])
        if reads == "errors" and len(q) == 1:
            return np.concatenate([q, approximator.predict_errors(batch)])
        if reads == "errors":  # the estimators are a sample, and their mean has the usual standard error
            return np.stack([q.mean(0), np.sqrt(q.var(0, ddof=1) / len(q))])
        return q

    def _valuing_rows(self, q: Array) -> Array:
        """Those rows of `_next_q` that value an action. The others only help to choose it."""
        reads, count = self.parts.reads, self.parts.estimators
        return q[count:] if reads in ("pair", "both", "previous") else q[:1] if reads == "errors" else q

    def _next_policy(self, batch: Batch, q: Array) -> Array:
        """(runs, B, actions) numbers whose largest marks the next state's greedy action."""
        chooses_by = self.parts.rule.chooses_by
        assert chooses_by
        return self._legal_only(batch, chooses_by(q) if self.settings.oracle == "none" else batch.next_q_star)

    def _legal_only(self, batch: Batch, q: Array) -> Array:
        return np.where(batch.next_legal, q, LOWEST) if self.problem.masked else q

    def _over_actions(self, value: Callable[[Array], Array], batch: Batch, q: Array) -> Array:
        if self.problem.masked:
            return among_legal(value, q, batch.next_legal)
        return value(q)

    def _oracle_value(self, batch: Batch, q: Array) -> Array:
        """The controls of a diagnosis, and the only place where a learner reads Q*."""
        q_star = batch.next_q_star
        if self.settings.oracle == "value":
            return np.asarray(q_star.max(-1)[None])
        if self.parts.reads == "copies":
            q = q.mean(0, keepdims=True)
        # Equally good actions count alike, as if one of them were drawn at random.
        is_best = q_star == q_star.max(-1, keepdims=True)
        total = np.where(is_best, self._valuing_rows(q), 0).sum(-1)
        return np.asarray(total / is_best.sum(-1, dtype=np.float32))

    def _lemma_cost(self, q: Array) -> Array:
        if self.settings.auto_cost == "residual":
            return pseudo_cost.lemma_cost(self.residuals.noise[:, None], q.shape[-1])
        return pseudo_cost.lemma_cost(pseudo_cost.noise_from_disagreement(q), q.shape[-1])

    def rescale(self) -> None:
        """Follow a range of values that has been widened. An adaptive output has a unit of its own."""
        problem = self.problem
        if not self.adapts:
            problem.value_scale[:] = (problem.value_high - problem.value_low) / 2
        self.approximator.rescale()
        self.rule = self.parts.bound_rule(problem.value_scale)

    def state(self) -> State:
        """With that of the approximator."""
        bounds = {"bounds": self.bounds.ends} if self.bounds else {}
        return self.residuals.state() | bounds | self.approximator.whole_state()

    def restore(self, state: State) -> None:
        self.residuals.restore(state)
        self.approximator.restore_whole(state)
        if self.bounds:
            self.bounds.ends[:] = state["bounds"]
