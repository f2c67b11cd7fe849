"""Run an `Agent` as a `Learner`: hand it tensors, give it a random state of its own, and save its attributes."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from agents import exploration
from agents.agent import Agent, is_soft
from agents.arrays import Array, State, prefixed, section
from agents.batches import Batch, never_empty, record_type, records_of
from agents.global_randomness import GlobalRandomness, default_generator
from agents.learner import Critic, Learner, NoOracle, NotAsWritten, Setup, Step
from agents.options import Settings
from agents.randomness import Streams, fill_uniform
from agents.saving import Saver
from agents.task import Task

STATES_AT_ONCE = 1 << 14  # bounds the memory of a prediction


class _CountedUpdate:
    """Stands in for an agent's `update`, so that the calls are counted whoever makes them."""

    def __init__(self, update: Callable[..., Any]) -> None:
        self.update, self.calls = update, 0

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        self.calls += 1
        return self.update(*arguments, **keywords)


class AgentLearner(Learner):
    """One run, or for a class with `population = True`, several that all take every step together."""

    def __init__(self, kind: type[Agent], keywords: dict[str, Any], settings: Settings, setup: Setup) -> None:
        gammas, seeds, device = setup.gammas, setup.seeds, setup.device
        problem = setup.problem_at(gammas)
        self.kind, self.keywords, self.settings, self.name = kind, keywords, settings, kind.__name__
        self.problem, self.encode, self.oracle = problem, problem.features, setup.oracle
        self.gammas, self.seeds, self.device = list(gammas), list(seeds), device
        self.streams = Streams(seeds)
        # For a population no choice is sound, and one that draws from it is refused.
        self.randomness = GlobalRandomness(np.random.SeedSequence(self.seeds, spawn_key=(5,)), device)
        twin = None
        if kind.population:
            with GlobalRandomness(0, device):
                twin = self._made([*gammas, 0.5], Streams([*seeds, 0]))[-1]
        with self.randomness:
            self.task, self.agent, self.counted, self.saver = self._made(self.gammas, self.streams, twin)
        if is_soft(self.agent) and settings.oracle != "none":
            raise NoOracle(
                f"{self.name}'s values include an entropy bonus that Q* lacks, so it can take no oracle"
            )
        self.random_saver = Saver(self.randomness, "the random state", device=device)
        self.choice, self._is_scoring = self.task.choice, False
        self._record: np.dtype[Any] | None = None
        self._everything_legal = np.ones((len(seeds), problem.actions), bool)

    def _made(
        self, gammas: list[float], streams: Streams, twin: Saver | None = None
    ) -> tuple[Task, Agent, _CountedUpdate, Saver]:
        task = Task(self.problem, self.settings, gammas, streams, self.device, self.kind.population)
        agent = self.kind(task, **self.keywords)
        if getattr(agent, "task", None) is not task:
            raise ValueError(f"{self.name}.__init__ must begin with super().__init__(task)")
        counted = vars(agent)["update"] = _CountedUpdate(agent.update)
        outside = task, task.options, task.random, counted
        return task, agent, counted, Saver(agent, self.name, outside, sum(task.axes), twin, self.device)

    @contextlib.contextmanager
    def training(self) -> Iterator[None]:
        self.saver.may_have_changed()
        before = self.random_saver.state() if self.kind.population else None
        with self.randomness:
            yield
        if before and not self.random_saver.is_as(before):
            raise NotAsWritten(
                f"{self.name} has population = True, but draws random numbers that all its runs share, so a run's "
                "numbers depend on the runs beside it. Draw from task.random, or leave population out"
            )

    def act(self, x: Array, legal: Array | None, live: Array) -> Array:
        self.choice[0], self.choice[1] = math.nan, 0.0  # `Task.explore` fills it in, if the agent uses that
        self._legal = self._everything_legal if legal is None else legal.copy()
        try:
            chosen = self.agent.act(self._as_batch(x[:, 0]), self._as_batch(self._legal))
        except Exception:
            if not self._has_overflowed(x):
                raise
            chosen = np.zeros(self.problem.actions if self.problem.continuous else 1, np.int64)
        actions = np.asarray(chosen.numpy(force=True) if isinstance(chosen, Tensor) else chosen)
        return self._continuous(actions) if self.problem.continuous else self._discrete(actions)

    def _discrete(self, actions: Array) -> Array:
        numbers, count = actions.ravel().tolist(), self.problem.actions
        if (
            actions.dtype.kind not in "iu"
            or len(numbers) != self.task.runs
            or not 0 <= min(numbers) <= max(numbers) < count
        ):
            raise ValueError(
                f"{self.name}.act must give one whole number from 0 to {count - 1}, but gave {actions}"
            )
        self._action = np.array(numbers, np.int64)
        return self._action

    def _continuous(self, actions: Array) -> Array:
        if actions.size != self._everything_legal.size:
            raise ValueError(
                f"{self.name}.act must give {self.problem.actions} numbers, but gave shape {actions.shape}"
            )
        self._action = _clipped(actions.reshape(self.task.runs, -1).astype(np.float32), -1, 1)
        if math.isnan(self._action.sum()):
            overflowed = np.isnan(self._action).any(1)
            self.choice[1, overflowed], self._action[overflowed] = math.nan, 0
        return self.in_envs_units(self._action)

    def observe(self, step: Step) -> None:
        self.task.steps += 1
        ends = step.terminated | step.truncated
        arrays = {
            "x": step.x[:, 0],
            "action": self._action,
            "reward": step.reward,
            "next_x": step.next_x[:, 0],
            "continues": 1.0 - step.terminated,
            "legal": self._legal,
            "next_legal": self._legal,
            "ends": ends,
        }
        if step.next_legal is not None:
            arrays["next_legal"] = never_empty(step.next_legal)
        if self.oracle:
            truth = self.oracle(step.next_observation[:, None], (step.live & ~step.terminated)[:, None])
            arrays |= {name: each[:, 0] for name, each in self._told(truth, step.reward[:, None]).items()}
        if self._record is None:
            self._record = record_type(arrays)
        records = records_of(arrays, self._record, (self.task.runs,))
        batch = Batch.of_records(records.reshape(*self.task.axes, 1), self.device)
        try:
            self.agent.observe(batch)
        except Exception:
            if not self._has_overflowed(step.x):
                raise
        self.task.episodes += ends

    def _as_batch(self, by_run: Array) -> Tensor:
        """A copy of an array with a row for each run, as a batch of one."""
        return self.task.tensor((by_run[:, None] if self.task.axes else by_run).copy())

    def _told(self, truth: Array, reward: Array) -> State:
        """The fields of (runs, B) steps that an oracle changes, given what it says of their next states."""
        value = truth[..., 0] if self.problem.continuous else truth.max(-1)
        # With V* in the reward, the agent's own next value is not needed.
        if self.settings.oracle == "value":
            return {
                "reward": reward + np.array(self.gammas)[:, None] * value,
                "continues": np.zeros(value.shape),
            }
        if self.problem.continuous:
            return {"optimal": self.in_own_units(truth[..., 1:])}
        draws = np.empty(truth.shape)  # to pick among equally good actions
        fill_uniform(self.streams.owners, draws.reshape(len(draws), -1))
        return {"optimal": np.where(truth == value[..., None], draws, -1).argmax(-1)}

    def _has_overflowed(self, x: Array) -> bool:
        """Code often fails on values that are not numbers. That is a run's result, and no fault in the code."""
        if self.task.runs > 1 or not self.task.steps:
            return False
        with torch.no_grad():
            state = self._as_batch(x[:, 0])
            q = (
                self.agent.q(state, self.agent.policy(state))
                if self.problem.continuous
                else self.agent.q(state)
            )
        if not q.isfinite().all():
            self.choice[1] = math.nan
        return math.isnan(self.choice[1, 0])

    @cached_property
    def _bounds(self) -> tuple[Array, Array, Array, Array]:
        """The env's lowest and highest action, their middle, and half of their distance."""
        assert self.problem.action_bounds is not None
        low, high = self.problem.action_bounds
        return low, high, (low + high) / 2, (high - low) / 2

    def in_envs_units(self, actions: Array) -> Array:
        """From [-1, 1] to the env's bounds."""
        low, high, middle, half = self._bounds
        return _clipped(middle + half * actions, low, high)

    def in_own_units(self, actions: Array) -> Array:
        _, _, middle, half = self._bounds
        return np.asarray((actions - middle) / np.where(half > 0, half, 1), np.float32)

    @contextlib.contextmanager
    def scoring(self) -> Iterator[None]:
        if self._is_scoring:  # Many questions are quicker inside one.
            yield
            return
        counters, self._is_scoring = self.streams.counters.copy(), True
        try:
            with GlobalRandomness(0, self.device), self.saver.undoing():
                yield
        finally:
            self.streams.counters[:], self._is_scoring = counters, False

    def ask(self, method: str, shape: tuple[int, ...], *arrays: Array) -> Array:
        """Call the agent on (runs, B, ...) arrays. It must give `shape` for each of the B."""
        answers, size = [], max(1, STATES_AT_ONCE // self.task.runs)
        for first in range(0, arrays[0].shape[1], size):
            pieces = [np.array(each[:, first : first + size], np.float32) for each in arrays]
            tensors = [self.task.tensor(each if self.task.axes else each[0]) for each in pieces]
            with torch.no_grad():
                answer = getattr(self.agent, method)(*tensors)
            if isinstance(answer, tuple):  # actions, and their log-probabilities
                answer = torch.cat([answer[0], answer[1][..., None]], -1)
            expected = (*tensors[0].shape[:-1], *shape)
            if not isinstance(answer, Tensor) or answer.shape != expected:
                given = tuple(answer.shape) if isinstance(answer, Tensor) else type(answer).__name__
                raise ValueError(
                    f"{self.name}.{method} must map shape {tuple(tensors[0].shape)} to {expected}, but gave {given}"
                )
            answers.append(answer.float().numpy(force=True).reshape(self.task.runs, -1, *shape))
        return np.concatenate(answers, 1)

    def q_values(self, observations: Array, live: Array, legal: Array | None = None) -> Array:
        return self.ask("q", (self.problem.actions,), self.encode(observations))

    def critic(self) -> Critic:
        size = self.problem.actions

        def q(observations: Array, actions: Array) -> Array:
            return self.ask("q", (), self.encode(observations), self.in_own_units(actions))

        def policy(observations: Array) -> Array:
            return self.in_envs_units(self.ask("policy", (size,), self.encode(observations)))

        def sample(observations: Array, generators: Sequence[np.random.Generator]) -> tuple[Array, Array]:
            self.streams.replay[:] = seeds = [generator.integers(2**63) for generator in generators]
            for device in ("cpu", self.device):
                default_generator(torch.device(device)).manual_seed(int(seeds[0]))
            both = self.ask("sample", (size + 1,), self.encode(observations))
            return self.in_envs_units(both[..., :-1]), both[..., -1]

        weight = torch.as_tensor(getattr(self.agent, "entropy_weight", 0.0)).numpy(force=True)
        weights = np.broadcast_to(weight.ravel().astype(float), self.task.runs)
        return Critic(q, policy, sample if is_soft(self.agent) else None, weights)

    @property
    def updates(self) -> Array:
        return np.full(self.task.runs, self.counted.calls)

    def exploration(self, episodes: int, steps: int) -> float:
        if type(self.agent).act is not Agent.act:
            return math.nan
        return (
            float(self.settings.action_noise)
            if self.problem.continuous
            else exploration.level(self.settings, episodes, steps)
        )

    def module(self) -> nn.Module:
        from agents.approximators.network.modules import QFunction

        if self.problem.continuous:
            raise ValueError(
                "an agent with continuous actions has no module from states to values; use q_values"
            )
        on_cpu = Setup(lambda _: self.problem, self.gammas, self.seeds)
        twin = AgentLearner(self.kind, self.keywords, self.settings, on_cpu)
        twin.restore(self.state())
        return QFunction(self.problem, [_Values(twin)], lambda q: q[0]).eval()

    def state(self) -> State:
        """Arrays under `runs/` have a row for each run."""
        saved = self.saver.state()
        by_run = {"counters": self.streams.counters.T, "episodes": self.task.episodes}
        by_run |= {"attributes": saved.pop("by_run")} if self.task.axes else {}
        counts = {"counts": np.array([self.task.steps, self.counted.calls])}
        return (
            counts
            | prefixed("runs", by_run)
            | prefixed("agent", saved)
            | prefixed("random", self.random_saver.state())
        )

    def restore(self, state: State) -> None:
        self.task.steps, self.counted.calls = state["counts"].tolist()
        self.streams.counters[:], self.task.episodes[:] = state["runs/counters"].T, state["runs/episodes"]
        self.saver.restore(
            section("agent", state) | ({"by_run": state["runs/attributes"]} if self.task.axes else {})
        )
        self.random_saver.restore(section("random", state))


def _clipped(values: Array, low: Any, high: Any) -> Array:
    """`np.clip` takes several times as long for a few numbers."""
    return np.asarray(np.minimum(np.maximum(values, low), high))


class _Values(nn.Module):
    """An agent's `q`, as a module that holds the agent's modules."""

    def __init__(self, learner: AgentLearner) -> None:
        super().__init__()
        self.networks = nn.ModuleList(learner.saver.modules())
        self.q, self.axes = learner.agent.q, learner.task.axes

    def forward(self, x: Tensor) -> Tensor:
        return self.q(x.expand(*self.axes, *x.shape))[(0,) * len(self.axes)]
