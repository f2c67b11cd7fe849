"""The random state that torch, NumPy and Python keep for the whole process, made a run's own.

A user's code draws from those without saying so, as dropout does. Inside `with GlobalRandomness(seed):` it draws
from this run's state, and outside nothing has changed. The state is three generators, so it can be saved.
"""

import random
from typing import Any

import numpy as np
import torch

from agents.one_core import ONE_AT_A_TIME


class GlobalRandomness:
    def __init__(self, seed: int | np.random.SeedSequence, device: str = "cpu") -> None:
        first, second, third = np.random.default_rng(seed).integers(2**32, size=3).tolist()
        self.python, self.numpy = random.Random(first), np.random.RandomState(second)
        self.torch = [torch.Generator(each).manual_seed(third) for each in dict.fromkeys(["cpu", device])]

    def __enter__(self) -> None:
        ONE_AT_A_TIME.acquire()
        self._exchange()
        # `np.random.default_rng()` asks the system for a seed. It then gets one that follows from the run's.
        self._entropy = _SEEDING.randbits
        _SEEDING.randbits = random.getrandbits

    def __exit__(self, *_: object) -> None:
        _SEEDING.randbits = vars(self).pop("_entropy")
        self._exchange()
        ONE_AT_A_TIME.release()

    def _exchange(self) -> None:
        pairs: list[tuple[Any, Any]] = [(self.numpy, np.random)]
        # A run that learned on a GPU and was loaded on the CPU has two generators there. The first is the CPU's.
        by_device = {own.device: own for own in reversed(self.torch)}
        pairs += [(own, default_generator(device)) for device, own in by_device.items()]
        for own, shared in pairs:
            held = own.get_state()
            own.set_state(shared.get_state())
            shared.set_state(held)
        held = self.python.getstate()
        self.python.setstate(random.getstate())
        random.setstate(held)


_SEEDING: Any = np.random.bit_generator


def default_generator(device: torch.device) -> torch.Generator:
    if device.type == "cpu":
        return torch.default_generator
    torch.cuda.init()
    return torch.cuda.default_generators[device.index or 0]
