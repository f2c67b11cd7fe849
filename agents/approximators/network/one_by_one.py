"""Train a user's torch module as it is written: every run has its own modules, optimisers and random state.

A run's modules are called on its own samples and at no other time, so the runs beside it cannot affect it.
"""

import contextlib
import io
from collections.abc import Iterator
from itertools import chain

import numpy as np
import torch
from torch import nn

from agents.approximators.network.architecture import ADAM_BETAS, ADAM_EPSILON
from agents.approximators.network.engine import Fitting, minibatches, slopes_by_values
from agents.approximators.network.modules import Maker, as_input_of, seeded
from agents.arrays import Array, State
from agents.fused.memory import Batch
from agents.global_randomness import GlobalRandomness
from agents.saving import Saver


class _Run:
    """Its `networks` are ordered by estimator and then head, and so is each of the frozen `copies`, newest first."""

    def __init__(self, make: Maker, seeds: list[int], fitting: Fitting, copies: int, device: str) -> None:
        self.networks, *self.copies = (
            [seeded(make, seed).to(device) for seed in seeds] for _ in range(1 + copies)
        )
        self.optimizers = [_optimizer(network, fitting) for network in self.networks]
        self.randomness = GlobalRandomness(np.random.SeedSequence(seeds, spawn_key=(1,)), device)


def _optimizer(network: nn.Module, fitting: Fitting) -> torch.optim.Optimizer:
    if not fitting.adam:
        return torch.optim.SGD(network.parameters(), momentum=fitting.momentum)
    fused = all(parameter.is_floating_point() for parameter in network.parameters())
    return torch.optim.Adam(network.parameters(), betas=ADAM_BETAS, eps=ADAM_EPSILON, fused=fused)


class OneByOne:
    """It stands in for an `Engine`. `seeds` is (runs, estimators, heads), one for each network's first weights."""

    def __init__(
        self, name: str, make: Maker, seeds: Array, actions: int, fitting: Fitting, copies: int, device: str
    ) -> None:
        self.name, self.make, self.seeds, self.actions, self.fitting = name, make, seeds, actions, fitting
        _, self.estimators, self.heads = seeds.shape
        self.steps = np.zeros(seeds.shape[:2], np.int64)
        self.runs = [_Run(make, own.ravel().tolist(), fitting, copies, device) for own in seeds]
        self.savers = [Saver(run, name, device=device) for run in self.runs]
        self.network_savers = [
            [Saver(networks, name, device=device) for networks in (run.networks, *run.copies)]
            for run in self.runs
        ]

    def predict_next(self, batch: Batch, frozen: bool = False) -> Array:
        return self.predict(batch.next_inputs, batch.valid, frozen)

    def predict(self, inputs: Array, live: Array, frozen: bool = False) -> Array:
        networks = [[*chain(*run.copies)] if frozen else run.networks for run in self.runs]
        q = np.zeros((len(networks[0]) // self.heads, *live.shape, self.actions), np.float32)
        by_head = q.reshape(*q.shape[:-1], self.heads, -1)
        for run in np.flatnonzero(live.any(1)):
            with self.runs[run].randomness, torch.no_grad():
                for place, network in enumerate(networks[run]):
                    values = network(as_input_of(network, torch.from_numpy(inputs[run, live[run]])))
                    estimator, head = divmod(place, self.heads)
                    by_head[estimator, run, live[run], head] = values.float().numpy(force=True)
        return q

    def fit(self, batch: Batch, targets: Array, rates: Array) -> None:
        for minibatch in minibatches(batch, targets, self.fitting, self.heads, self.steps):
            for member in np.flatnonzero(minibatch.counted.any(1)).tolist():
                run, place = divmod(member, self.estimators * self.heads)
                own, samples = self.runs[run], minibatch.of_member(member)
                network, optimizer = own.networks[place], own.optimizers[place]
                optimizer.param_groups[0]["lr"] = float(rates[run])
                with own.randomness:
                    values = network(as_input_of(network, torch.from_numpy(samples.inputs[0])))
                    found = values.float().numpy(force=True).reshape(*samples.actions.shape, -1)
                    slopes = slopes_by_values(samples, found, self.fitting, np.array([run]))
                    values.backward(torch.from_numpy(slopes).to(values).view_as(values))
                    optimizer.step()
                optimizer.zero_grad()

    def keep_copy(self, chosen: Array) -> None:
        """A copy takes over all that the module holds, and not only its weights."""
        for run in np.flatnonzero(chosen):
            savers = self.network_savers[run]
            for older, newer in zip(savers[:0:-1], savers[-2::-1], strict=True):
                older.restore(newer.state())

    @contextlib.contextmanager
    def scoring(self) -> Iterator[None]:
        before = [saver.state() for saver in self.savers]
        try:
            for run in self.runs:
                for network in chain(run.networks, *run.copies):
                    network.eval()
            yield
        finally:
            for saver, state in zip(self.savers, before, strict=True):
                saver.restore(state)

    def networks(self, run: int, age: int = 0) -> list[nn.Module]:
        """Copies of a run's networks, in evaluation mode. An `age` from 1 up gives its frozen ones."""
        networks = [seeded(self.make, seed) for seed in self.seeds[run].ravel().tolist()]
        Saver(networks, self.name).restore(self.network_savers[run][age].state())
        return [network.eval() for network in networks]

    def state(self) -> State:
        """Runs may differ in what they hold, so each is packed into one row of bytes."""
        packed = [_packed(saver.state()) for saver in self.savers]
        sizes = np.array([len(row) for row in packed])
        rows = np.stack([np.pad(row, (0, sizes.max() - len(row))) for row in packed])
        return {"steps": self.steps, "objects": rows, "sizes": sizes}

    def restore(self, state: State) -> None:
        self.steps[:] = state["steps"]
        for saver, row, size in zip(self.savers, state["objects"], state["sizes"], strict=True):
            saver.restore(dict(np.load(io.BytesIO(row[:size].tobytes()), allow_pickle=False)))


def _packed(state: State) -> Array:
    file = io.BytesIO()
    np.savez(file, allow_pickle=False, **state)
    return np.frombuffer(file.getvalue(), np.uint8)
