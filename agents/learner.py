"""Q-learning for a population of runs: an approximator, a target rule, replay and exploration."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
from numpy.random import Generator

from agents import exploration, pseudo_cost, replay, rules
from agents.arrays import Array, State, prefixed, section
from agents.memory import Batch, Episodes, Memory
from agents.parts import Parts
from agents.problem import Problem
from agents.settings import Settings

if TYPE_CHECKING:
    from agents.approximators.network import Networks

# Spawn key 0 of a run's seed belongs to its test starts.
STREAMS = {"starts": 1, "exploration": 2, "replay": 3, "weights": 4}


def spawn(seeds: Sequence[int], purpose: str) -> list[Generator]:
    key = (STREAMS[purpose],)
    return [np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key)) for seed in seeds]


class Learner:
    """Run i has discount `gammas[i]`, and all of its randomness follows from `seeds[i]`."""

    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        gammas: Sequence[float],
        seeds: Sequence[int],
        plugin: object = None,
        device: str = "cpu",
    ) -> None:
        self.problem, self.settings = problem, settings
        self.parts = parts = Parts.of(settings, plugin)
        self.has_guide = parts.rule.value is rules.guided
        self.gammas = np.tile(np.array(gammas, np.float32)[:, None], (parts.estimators, 1, 1))
        if self.has_guide:
            self.gammas[0] = settings.guide_gamma
        self.streams = {purpose: spawn(seeds, purpose) for purpose in STREAMS}
        self.approximator = parts.approximator()(
            problem, settings, parts.estimators, self.streams["weights"], device
        )
        n_inputs = self.approximator.encode(problem.low).shape[-1]
        self.memory = Memory(problem.runs, n_inputs, problem.actions, settings.memory)
        self.updates = np.zeros(problem.runs, np.int64)
        self.noise = np.zeros(problem.runs, np.float32)

    def predict(self, inputs: Array, live: Array) -> Array:
        """(runs, B, F) encoded inputs to the (runs, B, actions) values that each run acts on."""
        q = self.approximator.predict(inputs, live)
        return np.asarray(q[0] if len(q) == 1 else self.parts.rule.acts_on(q))

    def q_values(self, observations: Array, live: Array) -> Array:
        return self.predict(self.approximator.encode(observations), live)

    def policy(self) -> exploration.Policy:
        """How to act in the next episode."""
        return exploration.policy(self.settings, self.memory.episodes, self.problem.value_scale)

    def learn(self, episodes: Episodes) -> None:
        """Store an episode for each run, then replay."""
        settings, memory, parts = self.settings, self.memory, self.parts
        if parts.copies and memory.episodes % parts.copy_every == 0:
            cast("Networks", self.approximator).keep_copy(parts.copies)
        if settings.auto_cost == "residual":
            self.noise = pseudo_cost.noise_from_residuals(self.noise, episodes, self.gammas[-1, :, 0])
        memory.add(episodes)
        self.approximator.attach(memory)
        if settings.td_lambda and settings.replay != "backward":
            # A λ-return is built on its successor's, so the new steps each need a first one.
            for batch in replay.sweep(memory, np.full((self.problem.runs, 1), memory.episodes - 1)):
                self.targets(batch)
        playing = episodes.lengths > 0
        counts_steps = settings.approximator == "network"
        for batch in replay.REPLAYS[settings.replay](memory, settings, self.streams["replay"]):
            self.approximator.fit(batch, self.targets(batch))
            if counts_steps:
                self.updates += playing & batch.active
        if not counts_steps:
            self.updates += playing

    def _next_q(self, batch: Batch) -> Array:
        if not self.parts.copies:
            return self.approximator.predict_next(batch)
        frozen = cast("Networks", self.approximator).predict_copies(batch.next_inputs)
        if self.parts.rule.reads == "pair":
            return np.concatenate([self.approximator.predict_next(batch), frozen])
        return frozen

    def _next_value(self, q: Array) -> Array:
        rule = self.parts.rule.value
        if rule is rules.mellowmax:
            return rule(q, self.settings.omega / self.problem.value_scale[:, None])
        return rule(q)

    def _lemma_cost(self, q: Array) -> Array:
        from_residuals = self.settings.auto_cost == "residual"
        noise = self.noise[:, None] if from_residuals else pseudo_cost.noise_from_disagreement(q)
        return pseudo_cost.lemma_cost(noise, self.problem.actions)

    def targets(self, batch: Batch) -> Array:
        """(estimators, runs, B) targets: r + γ ((1 - λ) V(s') + λ G') - pseudo-cost, or r at a terminal step.

        G' is the latest target of the episode's next step (Peng and Williams, 1996), and V(s') at its end.
        """
        settings, memory, q = self.settings, self.memory, self._next_q(batch)
        ahead = np.empty((self.parts.estimators, *batch.ids.shape), np.float32)
        ahead[:] = self._next_value(q)
        cured = ahead[:1] if self.has_guide else ahead  # a view
        if settings.auto_cost != "none":
            cured -= self._lemma_cost(q)
        if settings.td_lambda:
            later = memory.returns.take(batch.flat + 1)
            cured += np.where(memory.follows.take(batch.flat), settings.td_lambda * (later - cured), 0)
        ahead *= self.gammas
        if settings.pseudo_cost:
            cured -= settings.pseudo_cost
        targets = batch.rewards + batch.continues * ahead
        if settings.td_lambda:
            memory.returns.put(batch.flat[batch.valid], targets[: len(cured)].mean(0)[batch.valid])
        return np.asarray(targets)

    def state(self) -> State:
        streams = {
            name: np.array([json.dumps(stream.bit_generator.state).encode() for stream in streams])
            for name, streams in self.streams.items()
        }
        return {
            "updates": self.updates,
            "noise": self.noise,
            **prefixed("streams", streams),
            **prefixed("memory", self.memory.state()),
            **prefixed("approximator", self.approximator.state()),
        }

    def restore(self, state: State) -> None:
        for name, saved in section("streams", state).items():
            for stream, position in zip(self.streams[name], saved, strict=True):
                stream.bit_generator.state = json.loads(position)
        self.updates, self.noise = state["updates"].copy(), state["noise"].copy()
        self.memory.restore(section("memory", state))
        self.approximator.restore(section("approximator", state))
        self.approximator.attach(self.memory)

    @staticmethod
    def state_of_run(state: State, run: int) -> State:
        """One run's part of a population's state, which a population of one can restore."""
        runs = len(state["updates"])
        blocks = {name: np.split(state[name], runs)[run] for name in state if not name.startswith("memory/")}
        return blocks | prefixed("memory", Memory.state_of_run(section("memory", state), run))
