"""Make arithmetic the same wherever it runs."""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator

import numpy as np
from threadpoolctl import ThreadpoolController

ONE_AT_A_TIME = threading.RLock()
"""Held by the thread that is using what torch, NumPy and Python keep for the whole process."""


@contextlib.contextmanager
def one_core(uses_torch: bool) -> Iterator[None]:
    """One thread, and in torch no denormals, which are very slow."""
    with contextlib.ExitStack() as stack:
        if uses_torch:
            stack.enter_context(ONE_AT_A_TIME)
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.callback(torch.set_flush_denormal, False)
            torch.set_num_threads(1)
            torch.set_flush_denormal(True)
        stack.enter_context(_thread_pools(len(sys.modules)).limit(limits=1, user_api="blas"))
        stack.enter_context(np.errstate(all="ignore"))  # overflow is a result here, and is counted
        yield


@functools.lru_cache(maxsize=1)
def _thread_pools(_modules_imported: int) -> ThreadpoolController:
    """Finding them takes as long as a short run does, and only an import can bring a new one."""
    return ThreadpoolController()
