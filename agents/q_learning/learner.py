"""Q-learning: act on the values, store each step, and move the values towards the targets of replayed steps."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import numpy as np

from agents import exploration
from agents.arrays import Array, State, prefixed, section
from agents.fused import backward_pass, drawing
from agents.fused.memory import Batch, Memory
from agents.learner import Learner, Setup, Step
from agents.q_learning.judge import Judge
from agents.q_learning.parts import Parts
from agents.q_learning.update import Targets
from agents.randomness import Streams, below
from robot_nav.jit import in_place_kernel


class QLearner(Learner):
    def __init__(self, parts: Parts, setup: Setup) -> None:
        self.parts, self.oracle = parts, setup.oracle
        self.problem = problem = setup.problem_at(parts.farthest_discounts(setup.gammas))
        self.settings = settings = parts.settings
        self.learns_after_episodes = settings.learn_every == "episode"
        self.streams = Streams(setup.seeds)
        self.approximator = parts.approximator(
            problem, settings, parts.estimators, self.streams.weights, setup.device, parts.copies, parts.reads
        )
        self.encode = self.approximator.encode
        self.targets = Targets(parts, self.approximator, setup.gammas)
        self.judge = (
            Judge(parts, self.approximator, self._own_values, setup.gammas) if parts.cures.judge else None
        )
        self._trained = [self.targets, self.judge] if self.judge else [self.targets]
        by_action = settings.replay == "uniform" and not parts.has_one_function
        self.memory = Memory(
            self.streams.owners,
            n_inputs=self.encode(problem.low).shape[-1],
            masked=problem.actions * problem.masked,
            masked_now=problem.actions * (problem.masked and parts.reads_gaps),
            told=problem.actions * (settings.oracle != "none"),
            limit=parts.memory_limit,
            notes=parts.notes,
            groups=problem.actions if by_action else 1,
            owners=parts.estimators if parts.data == "partitioned" else 1,
        )
        self._attach(self.memory)
        self.passes = np.zeros(problem.runs, np.int64)  # how often each run has been asked to learn
        self.choice = np.zeros((2, problem.runs))
        self._legal = np.ones((problem.runs, problem.actions), np.bool_)  # where each run last acted
        self._schedule = exploration.schedule_of(settings)
        self._due = np.zeros(problem.runs, np.bool_)
        self._for_oracle: list[tuple[Array, Array, Array]] = []
        self._networks_for_whole_passes = backward_pass.networks_if_suited(parts, self.approximator)

    def act(self, x: Array, legal: Array | None, live: Array) -> Array:
        if self.settings.exploration == "visits":
            counts = self.approximator.visit(x, live)
        else:
            counts = self.memory.steps if self.settings.explore_steps else self.memory.episodes
        q = self._own_values(x, live[:, None], None if legal is None else legal[:, None])
        q, actions = np.ascontiguousarray(q[:, 0].T, np.float32), np.zeros(len(q), np.int64)
        if legal is not None:
            self._legal[:] = legal
        streams, scales = self.streams.exploration, self.problem.value_scale
        exploration.draw_actions(
            q, self._legal, live, streams, self._schedule, counts, scales, self.choice, actions
        )
        return actions

    def observe(self, step: Step) -> None:
        if self.oracle:
            self._for_oracle.append(
                (step.next_observation.copy(), step.live & ~step.terminated, self.memory.sizes.copy())
            )
        self.memory.add(step, self._legal)
        self._make_room(step.reward, step.terminated)
        if self.settings.auto_cost == "residual":
            self.targets.residuals.note(step.previous_td_error, step.terminated | step.truncated)
        if not self.learns_after_episodes:
            self.learn(step.live)

    def after_episodes(self, ended: Array) -> None:
        self.learn(ended)

    def learn(self, learning: Array) -> None:
        """Replay, after the `learning` runs have each added a step or an episode to the memory."""
        self._prepare(learning)
        if self._networks_for_whole_passes:  # the same as below, only faster
            backward_pass.learn(
                self._networks_for_whole_passes, self.targets.gammas[0], self.streams.replay, learning
            )
            return
        for batch in self.parts.replay.batches(self.memory, self.settings, self.streams.replay, learning):
            self._fit(batch, learning)

    def _fit(self, batch: Batch, learning: Array) -> None:
        parts, approximator = self.parts, self.approximator
        if parts.data == "split":
            _give_to_one_estimator(batch.owner_column, self.streams.owners, learning, parts.estimators)
        if approximator.is_plug_in:  # It may keep what it is given.
            batch = batch.copy()
        targets = self.targets(batch)
        if parts.data != "shared" and "owners" not in approximator.abilities:
            targets = self._only_for_owners(batch, targets)
        approximator.fit(batch, targets)
        if self.judge:
            self.judge.learn(batch.copy() if approximator.is_plug_in else batch, self.passes)

    def _attach(self, memory: Memory) -> None:
        for each in self._trained:
            each.approximator.attach(memory)

    def _prepare(self, learning: Array) -> None:
        """Bring the memory up to date, and renew the target networks that are due."""
        if self._for_oracle:
            self._ask_oracle()
        self.memory.forget(learning)
        self._attach(self.memory)
        self._renew_copies(learning)
        if self.parts.notes and self.settings.replay != "backward":
            self._start_returns(learning)

    def _renew_copies(self, learning: Array) -> None:
        if _count_pass(self.passes, learning, self.parts.copy_every, self._due):
            for each in self._trained:
                if each.parts.copies:
                    each.approximator.keep_copy(self._due)

    def _make_room(self, rewards: Array, terminated: Array) -> None:
        """Widen a range of values that was only a guess, if these rewards call for it."""
        problem = self.problem
        if problem.horizons is not None and _widen(
            problem.value_low, problem.value_high, problem.horizons, rewards, terminated
        ):
            self._rescale()

    def _rescale(self) -> None:
        """Bounded outputs, temperatures and penalties all go by the range of values."""
        for each in self._trained:
            each.rescale()

    def _ask_oracle(self) -> None:
        """Asking for Q* is slow, so it is done once for all the steps since the last learning."""
        assert self.oracle
        observations, continues, places = (np.stack(each, 1) for each in zip(*self._for_oracle, strict=True))
        self.memory.tell_q_star(
            continues.nonzero()[0], places[continues], self.oracle(observations, continues)[continues]
        )
        self._for_oracle.clear()

    def _start_returns(self, learning: Array) -> None:
        """A λ-return is built on the next step's, so each new step needs a first one, from last to first."""
        after_step = self.settings.learn_every == "step"
        lengths = learning.astype(np.int64) if after_step else drawing.episode_lengths(self.memory, learning)
        for age in range(1, lengths.max() + 1):
            self.targets(drawing.newest(self.memory, lengths >= age, age))

    def _only_for_owners(self, batch: Batch, targets: Array) -> Array:
        """An estimator learns nothing from a transition whose target is the value that it already has."""
        q = self.approximator.predict(batch.inputs, batch.valid)
        present = np.take_along_axis(q, batch.actions[None, ..., None], -1)[..., 0]
        return np.where(batch.trains(self.parts.estimators), targets, present)

    def predict(self, inputs: Array, live: Array, legal: Array | None = None) -> Array:
        """(runs, B, F) encoded inputs to each run's (runs, B, actions) values, as users see them."""
        q = self._own_values(inputs, live, legal)
        return self.judge.lifted(q, inputs, live, legal) if self.judge else q

    def _own_values(self, inputs: Array, live: Array, legal: Array | None = None) -> Array:
        """Those that it acts on. A judge would only move them all together."""
        q = self.approximator.predict(inputs, live)
        if self.parts.rule.acts_on_latest:
            q = np.concatenate([q, self.approximator.predict_frozen(inputs, live)[:-1]])
        if len(q) == 1:
            return np.asarray(q[0])
        if legal is not None and self.parts.rule.guide:  # so that the judge values the best legal action
            q = np.concatenate([np.where(legal, q[:1], q[:1].min(-1, keepdims=True) - 1), q[1:]])
        return np.asarray(self.parts.rule.acts_on(q))

    def q_values(self, observations: Array, live: Array, legal: Array | None = None) -> Array:
        return self.predict(self.encode(observations), live, legal)

    @contextmanager
    def scoring(self) -> Iterator[None]:
        with self.approximator.scoring(), self.judge.approximator.scoring() if self.judge else nullcontext():
            yield

    @property
    def updates(self) -> Array:
        return self.approximator.updates(self.passes)

    def exploration(self, episodes: int, steps: int) -> float:
        return exploration.level(self.settings, episodes, steps)

    def module(self) -> Any:
        from agents.approximators.network.modules import QFunction

        modules = self.approximator.modules(0)
        if self.parts.rule.acts_on_latest:
            modules = modules + self.approximator.frozen_modules(0)[:-1]
        judges = self.judge.approximator.modules(0) if self.judge else []
        return QFunction(self.problem, modules, self.parts.rule.acts_on, judges)

    def state(self) -> State:
        if self._for_oracle:
            self._ask_oracle()
        return {
            "passes": self.passes,
            "value_range": np.stack([self.problem.value_low, self.problem.value_high], 1),
            **self.targets.state(),
            **prefixed("streams", self.streams.state()),
            **prefixed("memory", self.memory.state()),
            **prefixed("judge", self.judge.state() if self.judge else {}),
        }

    def restore(self, state: State) -> None:
        self.passes[:] = state["passes"]
        if self.problem.horizons is not None and "value_range" in state:
            self.problem.value_low[:], self.problem.value_high[:] = state["value_range"].T
            self._rescale()
        self.targets.restore(state)
        self.streams.restore(section("streams", state))
        self.memory.restore(section("memory", state))
        if self.judge:
            self.judge.restore(section("judge", state))
        self._attach(self.memory)


@in_place_kernel
def _widen(low: Array, high: Array, horizons: Array, rewards: Array, terminated: Array) -> bool:
    """Take in what each reward could add up to, unless it is nearly in range. Says whether any range has changed."""
    has_changed = False
    for run in range(len(rewards)):
        value, slack = rewards[run] * (1 if terminated[run] else horizons[run]), (high[run] - low[run]) / 20
        if value < low[run] - slack or value > high[run] + slack:
            low[run], high[run], has_changed = min(low[run], value), max(high[run], value), True
    return has_changed


@in_place_kernel
def _give_to_one_estimator(owners: Array, streams: Array, learning: Array, estimators: int) -> None:
    for run in range(len(owners)):
        if learning[run]:
            owner = below(streams, run, estimators)
            for place in range(owners.shape[1]):
                owners[run, place] = owner


@in_place_kernel
def _count_pass(passes: Array, learning: Array, copy_every: int, due: Array) -> bool:
    """Count a pass of the learning runs, mark those that are `due` a new target network, and say if any is."""
    any_due = False
    for run in range(len(passes)):
        due[run] = learning[run] and passes[run] % copy_every == 0
        any_due |= due[run]
        passes[run] += learning[run]
    return any_due
