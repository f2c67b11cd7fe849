"""Train a population of one plain torch module as a batch, on any device, with torch's autograd and optimisers.

The members of the population are ordered by run, then estimator, then head. `torch.func.vmap` runs them as one.
All of them are always computed, even those that wait, since torch's last bit can depend on a tensor's shape.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx
from torch.optim.adam import adam
from torch.optim.sgd import sgd

from agents.approximators.network.architecture import ADAM_BETAS, ADAM_EPSILON, OFFSET, STRETCH
from agents.approximators.network.engine import Engine, Fitting, minibatches, slopes_by_values
from agents.arrays import Array, State
from agents.fused.memory import Batch

SAMPLES_AT_ONCE = 1 << 16  # bounds the memory of a prediction
RECORD_AFTER, MOST_RECORDINGS = 100, 8
_RESHAPING = (torch.ops.aten.view.default, torch.ops.aten._unsafe_view.default, torch.ops.aten.expand.default)


class AutogradEngine(Engine):
    def __init__(
        self, module: nn.Module, inputs: int, initial: State, fitting: Fitting, copies: int, device: str
    ) -> None:
        super().__init__(initial, fitting)
        self.module, self.n_inputs, self.device = module.to(device), inputs, device
        self.per_run = self.estimators * self.heads
        trained = [name for name, tensor in module.named_parameters() if tensor.requires_grad]
        self.shapes = {name: initial[name].shape[3:] for name in trained}
        self.sizes = [int(np.prod(shape)) for shape in self.shapes.values()]
        # Buffers and frozen parameters differ between members too, but never change.
        self.fixed = {
            name: self._tensor(array).flatten(0, 2) for name, array in initial.items() if name not in trained
        }
        # A member's trained numbers are one row, so that an optimiser steps it as one tensor.
        self.weights = self._joined(initial).flatten(0, 2)
        self.means, self.squares = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.copies = self.weights.repeat(copies, 1, 1)
        self._gradients = torch.zeros_like(self.weights)
        self._rows = [tensor.unbind() for tensor in (self.weights, self._gradients, self.means, self.squares)]
        # The same numbers again, as the module's own tensors.
        self._current, self._gradient_parts, *self._frozen = (
            list(self._split(rows).values()) for rows in (self.weights, self._gradients, *self.copies)
        )
        self._trained = [tensor.detach().requires_grad_() for tensor in self._current]
        self._counts = torch.zeros(len(self.weights), device=device)
        self._count_rows = self._counts.unbind()
        self._scale_rows = self._tensor(fitting.scales.repeat(self.per_run, 0))
        self._scales = self._scale_rows.T[..., None, None].unbind()
        self._call = torch.func.vmap(
            lambda tensors, x: torch.func.functional_call(self.module, tensors, (x,))
        )
        self._uses: Counter[int] = Counter()
        self._recorded: dict[int, Callable[..., Tensor]] = {}

    def _tensor(self, array: Array) -> Tensor:
        return torch.from_numpy(array).to(self.device)

    def _joined(self, named: State) -> Tensor:
        flat = [
            named[name].reshape(*named[name].shape[:3], size)
            for name, size in zip(self.shapes, self.sizes, strict=True)
        ]
        return self._tensor(np.concatenate(flat, -1, dtype=np.float32))

    def _split(self, rows: Tensor) -> dict[str, Tensor]:
        pieces = zip(self.shapes.items(), rows.split(self.sizes, -1), strict=True)
        return {name: piece.view(*rows.shape[:-1], *shape) for (name, shape), piece in pieces}

    def _values(self, inputs: Tensor, *tensors: Tensor) -> Tensor:
        """(members, B, inputs) to (members, B, outputs) values, from the trained and then the fixed tensors."""
        named = dict(zip([*self.shapes, *self.fixed], tensors, strict=True))
        return torch.addcmul(self._scales[OFFSET], self._call(named, inputs), self._scales[STRETCH])

    def _fast_values(self, weights: list[Tensor], inputs: Tensor) -> Tensor:
        """`vmap` takes longer than the arithmetic. So for a usual batch size, its operations are recorded once."""
        size = inputs.shape[1]
        self._uses[size] += 1
        if self._uses[size] == RECORD_AFTER and len(self._recorded) < MOST_RECORDINGS:
            self._recorded[size] = _recording_of(self._values, inputs, self._trained, [*self.fixed.values()])
        return self._recorded.get(size, self._values)(inputs, *weights, *self.fixed.values())

    def _members_of(self, runs: Array) -> Tensor:
        return self._tensor((runs[:, None] * self.per_run + np.arange(self.per_run)).ravel())

    def predict(self, inputs: Array, live: Array, frozen: bool = False) -> Array:
        return self._predict(self._frozen if frozen else [self._current], np.asarray(inputs, np.float32))

    def predict_next(self, batch: Batch, frozen: bool = False) -> Array:
        return self.predict(batch.next_inputs, batch.valid, frozen)

    def _predict(self, versions: list[list[Tensor]], rows: Array) -> Array:
        inputs = self._tensor(rows.repeat(self.per_run, 0))
        blocks = inputs.split(max(1, SAMPLES_AT_ONCE // len(inputs)), 1)
        found = [
            np.concatenate([self._fast_values(weights, x.contiguous()).numpy(force=True) for x in blocks], 1)
            for weights in versions
        ]
        by_head = np.reshape(found, (len(found), self.runs, self.estimators, self.heads, rows.shape[1], -1))
        shape = len(found) * self.estimators, -1, self.runs, rows.shape[1]
        return by_head.transpose(0, 2, 3, 5, 1, 4).reshape(shape).transpose(0, 2, 3, 1)

    def fit(self, batch: Batch, targets: Array, rates: Array) -> None:
        runs = np.arange(self.runs).repeat(self.per_run)
        for minibatch in minibatches(batch, targets, self.fitting, self.heads, self.steps):
            values = self._fast_values(self._trained, self._tensor(np.ascontiguousarray(minibatch.inputs)))
            slopes = self._tensor(slopes_by_values(minibatch, values.numpy(force=True), self.fitting, runs))
            gradients = torch.autograd.grad(values, self._trained, slopes, materialize_grads=True)
            for part, gradient in zip(self._gradient_parts, gradients, strict=True):
                part.copy_(gradient.detach())
            self._step(np.flatnonzero(minibatch.counted.any(1)), rates[runs])

    def _step(self, members: Array, rates: Array) -> None:
        for rate in np.unique(rates[members]).tolist():
            alike = members[rates[members] == rate].tolist()
            weights, changes, means, squares, counts = (
                [rows[member] for member in alike] for rows in (*self._rows, self._count_rows)
            )
            options: dict[str, Any] = {"lr": rate, "weight_decay": 0.0, "maximize": False}
            if self.fitting.adam:
                options |= {"beta1": ADAM_BETAS[0], "beta2": ADAM_BETAS[1], "eps": ADAM_EPSILON}
                adam(weights, changes, means, squares, [], counts, fused=True, amsgrad=False, **options)
            else:
                options |= {"momentum": self.fitting.momentum, "dampening": 0.0, "nesterov": False}
                sgd(weights, changes, means, foreach=True, **options)

    def change_outputs(self, layer: int, factors: Array, shifts: Array) -> None:
        factor, shift = (self._tensor(each.repeat(self.per_run))[:, None] for each in (factors, shifts))
        for tensors in map(self._split, (self.weights, *self.copies)):
            tensors[f"layers.{layer}.weight"].mul_(factor[..., None])
            tensors[f"layers.{layer}.bias"].mul_(factor).add_(shift)
        self.rescale()

    def rescale(self) -> None:
        self._scale_rows.copy_(self._tensor(self.fitting.scales.repeat(self.per_run, 0)))

    def keep_copy(self, chosen: Array) -> None:
        members = self._members_of(np.flatnonzero(chosen))
        self.copies[:, members] = torch.cat([self.weights[None, members], self.copies[:-1, members]])

    def arrays(self) -> dict[str, State]:
        lead, size = (self.runs, self.estimators, self.heads), self.weights.shape[1]
        groups = {"weights": self.weights, "means": self.means, "squares": self.squares}
        shaped = {group: rows.view(*lead, size) for group, rows in groups.items()}
        shaped["copies"] = self.copies.view(len(self.copies), *lead, size).transpose(0, 1).flatten(1, 2)
        named = {group: self._split(rows) for group, rows in shaped.items()}
        named["weights"] |= {name: tensor.unflatten(0, lead) for name, tensor in self.fixed.items()}
        return {
            group: {name: tensor.numpy(force=True) for name, tensor in each.items()}
            for group, each in named.items()
        }

    def assign(self, arrays: dict[str, State]) -> None:
        for group, rows in (("weights", self.weights), ("means", self.means), ("squares", self.squares)):
            if group in arrays:
                rows.copy_(self._joined(arrays[group]).flatten(0, 2))
        if len(self.copies):
            by_run = self._joined(arrays["copies"]).unflatten(1, (len(self.copies), self.estimators))
            self.copies.copy_(by_run.transpose(0, 1).flatten(1, 3))
        for name, tensor in self.fixed.items():
            tensor.copy_(self._tensor(arrays["weights"][name]).flatten(0, 2))
        self._counts.copy_(self._tensor(self.steps.repeat(self.heads)))


def _recording_of(
    function: Callable[..., Tensor], inputs: Tensor, trained: Sequence[Tensor], fixed: Sequence[Tensor]
) -> Callable[..., Tensor]:
    """A faster `function(inputs, *trained, *fixed)`, for tensors of these shapes, which only repeats its arithmetic.

    A recording misses `torch.no_grad` inside a module, so it is used only if its gradients are the same.
    """
    module = make_fx(lambda *tensors: function(*tensors))(
        inputs, *(each.detach() for each in trained), *fixed
    )
    for node in list(module.graph.nodes):
        # Half of what `vmap` does is to give tensors the shape that they already have.
        before = node.args[0].meta.get("val") if node.target in _RESHAPING else None
        if before is not None and before.shape == node.meta["val"].shape:
            node.replace_all_uses_with(node.args[0])
            module.graph.erase_node(node)
    module.recompile()
    recording: Callable[..., Tensor] = module.forward
    # The weights are moved for the comparison, since a layer at zero would hide the gradients before it.
    moved = [each + 0.1 * torch.arange(each.numel()).sin().to(each).view_as(each) for each in trained]
    both = (
        torch.autograd.grad(way(inputs, *moved, *fixed).square().sum(), moved, materialize_grads=True)
        for way in (function, recording)
    )
    return recording if all(map(torch.equal, *both)) else function
