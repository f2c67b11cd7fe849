"""From a tree and the bytes of its arrays back into an object."""

import enum
import math
import random
import types
from collections import defaultdict, deque
from typing import Any

import numpy as np
import torch
from numpy.lib.format import descr_to_dtype
from torch import Tensor, nn

from agents.arrays import Array, State
from agents.own_code import is_library
from agents.saving.blueprint import (
    CONTAINERS,
    FROM_NUMBERS,
    Blueprint,
    Node,
    attributes_of,
    memory_of,
    name_of,
)


class Reader:
    """Each kind of node has a method, which is given what stands at that path now."""

    def __init__(self, blueprint: Blueprint, state: State) -> None:
        self.blueprint, self.seen = blueprint, list(blueprint.outside)
        self.filled: set[Any] = set(map(id, self.seen))
        self.left = {False: state["shared"][None], True: state["by_run"]}

    def value(self, node: Node, present: Any = None) -> Any:
        if isinstance(node, list):
            return getattr(self, f"_read_{node[0]}")(present, *node[1:])
        # As after `self.device = task.device`.
        names_device = isinstance(node, str) and isinstance(present, str) and present == self.blueprint.device
        return self._device(node) if names_device else node

    def _device(self, saved: str) -> str:
        """What was on a GPU goes to the device that is in use now."""
        return self.blueprint.device if saved.startswith("cuda") else saved

    def _values(self, nodes: list[Node], present: Any) -> list[Any]:
        now = iter(present if isinstance(present, list | tuple | deque) else ())
        return [self.value(node, next(now, None)) for node in nodes]

    def _enter(self, value: Any) -> Any:
        self.seen.append(value)
        self.filled.add(id(value))
        return value

    def _can_fill(self, present: Any, kind: type) -> bool:
        """Two names for one object may have come to name two."""
        return type(present) is kind and id(present) not in self.filled

    def _data(self, by_run: bool, shape: list[int], item_bytes: int) -> tuple[Array, tuple[int, ...]]:
        raw, self.left[by_run] = np.split(self.left[by_run], [math.prod(shape) * item_bytes], axis=1)
        return raw.flatten(), (len(raw), *shape) if by_run else tuple(shape)

    def _read_kept(self, present: Any) -> Any:
        return present

    def _read_same(self, present: Any, place: int) -> Any:
        return self.seen[place]

    def _read_named(self, present: Any, name: str) -> Any:
        if (found := self.blueprint.find(name)) is None:
            raise ValueError(f"it names {name}, which {self.blueprint.name} does not have")
        return found

    def _read_tuple(self, present: Any, name: str, items: list[Node]) -> Any:
        kind = self._read_named(None, name)
        return (tuple if issubclass(kind, tuple) else frozenset).__new__(kind, self._values(items, present))

    def _read_number(self, present: Any, dtype: Any, digits: str) -> Any:
        return np.frombuffer(bytes.fromhex(digits), descr_to_dtype(dtype))[0]

    def _read_call(self, present: Any, name: str, *arguments: Node) -> Any:
        kind = self._read_named(None, name)
        if not (kind in FROM_NUMBERS or issubclass(kind, enum.Enum)):
            raise ValueError(f"it asks to call {name}")
        return kind(*map(self._device if kind is torch.device else self.value, arguments))

    def _read_bytes(self, present: Any, digits: str) -> bytes:
        return bytes.fromhex(digits)

    def _read_dtype(self, present: Any, name: str) -> Any:
        return _TORCH_DTYPES[name] if name.startswith("torch.") else np.dtype(name)

    def _read_method(self, present: Any, owner: Node, name: str) -> Any:
        subject = self.value(owner, getattr(present, "__self__", None))
        if not isinstance(method := getattr(subject, name), types.MethodType):
            raise ValueError(f"{name} is no method")
        return method

    def _read_array(self, present: Any, kind: Any, in_place: bool, by_run: bool, shape: list[int]) -> Array:
        dtype = descr_to_dtype(kind)
        raw, whole_shape = self._data(by_run, shape, dtype.itemsize)
        array = raw.view(dtype).reshape(whole_shape)
        if (
            in_place
            and self._can_fill(present, np.ndarray)
            and (present.shape, present.dtype) == (whole_shape, dtype)
        ):
            if present.flags.writeable:
                present[...] = array
            array = present
        return np.asarray(self._enter(array))

    def _read_objects(self, present: Any, shape: list[int], items: list[Node]) -> Array:
        array: Array = self._enter(np.empty(shape, object))
        for place, node in zip(np.ndindex(*shape), items, strict=True):
            array[place] = self.value(node)
        return array

    def _read_tensor(
        self,
        present: Any,
        dtype: str,
        device: str,
        is_parameter: bool,
        is_trained: bool,
        in_place: bool,
        by_run: bool,
        shape: list[int],
        gradient: Node,
        shares_with: int | None,
    ) -> Tensor:
        raw, whole_shape = self._data(by_run, shape, _TORCH_DTYPES[dtype].itemsize)
        tensor = torch.empty(whole_shape, dtype=_TORCH_DTYPES[dtype])
        tensor.view(-1).view(torch.uint8).numpy()[:] = raw
        in_place &= self._can_fill(present, nn.Parameter if is_parameter else Tensor)
        if in_place and (present.shape, present.dtype) == (tensor.shape, tensor.dtype):
            # An expanded tensor is filled through the one that it repeats.
            is_expanded = any(
                size > 1 and not step for size, step in zip(whole_shape, present.stride(), strict=True)
            )
            if memory_of(present) in self.filled:  # It shared its numbers at first, and may no longer.
                present.data = tensor.to(present.device)
            elif not is_expanded:
                present.detach().copy_(tensor)
            tensor = present
        else:
            tensor = tensor.to(self._device(device))
            tensor = nn.Parameter(tensor, is_trained) if is_parameter else tensor
        if shares_with is not None:
            tensor.data = self.seen[shares_with].data
        self.filled.add(memory_of(self._enter(tensor)))
        if tensor.is_leaf:
            tensor.requires_grad_(is_trained).grad = self.value(gradient)
        return tensor

    def _read_generator(self, present: Any, name: str, position: Node) -> Any:
        place, kind = len(self.seen), self._read_named(None, name)
        self.seen.append(None)
        state, fits = self.value(position), self._can_fill(present, kind)
        if kind is np.random.Generator:
            bits = self._read_named(None, name_of(getattr(np.random, state["bit_generator"])))
            generator = present if fits else np.random.Generator(bits())
            generator.bit_generator.state = state
        elif kind is torch.Generator:
            generator = present if fits else torch.Generator(self._device(state[0]))
            if state[0].startswith(generator.device.type):  # A GPU's state means nothing to the CPU.
                generator.set_state(state[1])
        elif kind is random.Random:
            (generator := present if fits else random.Random()).setstate(state)
        else:
            (generator := present if fits else np.random.RandomState()).set_state(state)
        self.seen[place] = generator
        self.filled.add(id(generator))
        return generator

    def _read_closure(self, present: Any, contents: list[Node]) -> Any:
        for cell, node in zip(self._enter(present).__closure__ or (), contents, strict=True):
            cell.cell_contents = self.value(node, cell.cell_contents)
        return present

    def _read_hooks(self, present: Any, hooks: list[Node]) -> Any:
        present.update(zip(list(present), self._values(hooks, list(present.values())), strict=False))
        return present

    def _read_object(
        self, present: Any, name: str, attributes: dict[str, Node], items: list[Node], option: Node
    ) -> Any:
        kind = type(present) if name_of(type(present)) == name else self._read_named(None, name)
        target = self._enter(present if self._can_fill(present, kind) else _blank(kind))
        before = attributes_of(target)
        for key, node in attributes.items():
            _set_attribute(target, key, self.value(node, before.get(key)))
        # What the user has deleted stays deleted. A newer torch's object may need more than was saved.
        if not is_library(kind.__module__):
            for key in before.keys() - attributes.keys() - attributes_of(_blank(kind)).keys():
                object.__delattr__(target, key)
        if isinstance(target, dict):
            was = dict(target)
            target.clear()
            for key_node, node in items:
                key = self.value(key_node)
                target[key] = self.value(node, was.get(key))
        elif isinstance(target, deque):
            deque.__init__(target, self._values(items, list(target)), option)
        elif isinstance(target, list):
            target[:] = self._values(items, target)
        elif isinstance(target, set):
            set.__init__(target, self._values(items, None))
        if isinstance(target, defaultdict):
            target.default_factory = self.value(option, target.default_factory)
        return target


_TORCH_DTYPES = {str(each): each for each in vars(torch).values() if isinstance(each, torch.dtype)}


def _blank(kind: Any) -> Any:
    """An object of a class, without running the class's own code."""
    base: Any = next(each for each in kind.__mro__ if each in (*CONTAINERS, types.SimpleNamespace, object))
    blank = base.__new__(kind)
    if isinstance(blank, nn.Module):
        nn.Module.__init__(blank)
    elif isinstance(blank, torch.optim.Optimizer):
        torch.optim.Optimizer.__setstate__(blank, {"defaults": {}})
    return blank


def _set_attribute(target: Any, name: str, value: Any) -> None:
    if isinstance(getattr(type(target), name, None), types.MemberDescriptorType):
        object.__setattr__(target, name, value)
    else:
        vars(target)[name] = value
