"""Where work runs: in this process, in local processes, or on a Dask cluster.

A pool is a list of lanes, each an executor that runs one call at a time. A local lane is one process, so a
population that stays in its lane stays in memory.
"""

import contextlib
import functools
import logging
import os
import re
import signal
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Executor, Future
from contextvars import ContextVar
from typing import Any, TypeVar

import cloudpickle
import loky
import psutil

from train.errors import UserError, missing_extra

T = TypeVar("T")
Lanes = Callable[[], Sequence[Executor]]
CONNECT_SECONDS = 10
_WORKER_ENV = {
    **dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1"),
    "LOKY_MAX_MEMORY_LEAK_SIZE": "1e18",  # a growing replay memory is no leak
}
_kept: ContextVar[Sequence[Executor]] = ContextVar("kept", default=())


class _Deferred(Future[Any]):
    """Counts as done, and does its work when asked for the result, so that earlier results are saved first."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__()
        self.set_result(call)

    def result(self, timeout: float | None = None) -> Any:
        return super().result()()


class InProcess(Executor):
    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        return _Deferred(lambda: function(*args, **kwargs))


def _follow(parent: int) -> None:
    """Leave Ctrl-C to the parent, and end when it does, however it ends."""

    def watch() -> None:
        while (now := psutil.Process().parent()) and now.pid == parent:
            time.sleep(0.3)
        os._exit(1)

    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()


def spread(calls: Sequence[Callable[[], T]], lanes: Lanes) -> list[Future[T]]:
    """Deal calls out to the lanes in turn."""
    executors = lanes()
    return [executors[index % len(executors)].submit(call) for index, call in enumerate(calls)]


def cores() -> int:
    return int(loky.cpu_count())


@contextlib.contextmanager
def kept(workers: int) -> Iterator[None]:
    """Inside it, `local` lends from one pool, so that several sweeps start their workers only once."""
    with local(workers) as lanes:
        token = _kept.set(lanes())
        try:
            yield
        finally:
            _kept.reset(token)


@contextlib.contextmanager
def local(workers: int) -> Iterator[Lanes]:
    if workers <= 1:
        yield lambda: [InProcess()]
        return
    if lent := _kept.get()[:workers]:
        yield lambda: lent
        return
    # loky starts fresh interpreters, and unlike spawn it does not run the user's script again.
    options = {"initializer": _follow, "initargs": (os.getpid(),), "env": _WORKER_ENV}
    lanes = [loky.ProcessPoolExecutor(1, **options) for _ in range(workers)]
    try:
        yield lambda: lanes
    except loky.BrokenProcessPool as error:
        raise UserError(_why_broken(error)) from error
    finally:
        for lane in lanes:
            lane.shutdown(kill_workers=True)


def _cannot_pass(cause: str) -> str:
    return (
        f"your code cannot pass between processes ({cause}).\n"
        "Put it in a plug-in file, or in a module that the workers can import."
    )


def _why_broken(error: Exception) -> str:
    if error.__cause__:  # the traceback of unpickling
        return _cannot_pass(str(error.__cause__).strip('"\n').splitlines()[-1])
    ending = "".join(re.findall(r"exit codes of the workers are \{(.*)\}", str(error)))
    if ending and "SIGKILL" not in ending:  # which is how the system ends a process that takes too much
        return f"a worker crashed, with {ending}; to see where, use one worker"
    return "a worker died, perhaps out of memory; the same command continues from here"


class _AsBytes(Executor):
    """Dask would wait for ever for a call that its worker cannot unpickle, so the call unpickles itself."""

    def __init__(self, executor: Executor) -> None:
        self._executor = executor

    def submit(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Future[Any]:
        call = functools.partial(function, *args, **kwargs)
        return self._executor.submit(_unpickle_and_call, cloudpickle.dumps(call))


def _unpickle_and_call(pickled: bytes) -> Any:
    try:
        call = cloudpickle.loads(pickled)
    except (ImportError, AttributeError) as error:
        raise UserError(_cannot_pass(f"{type(error).__name__}: {error}")) from None
    return call()


@contextlib.contextmanager
def cluster(address: str) -> Iterator[Lanes]:
    try:
        import distributed
    except ImportError:
        raise missing_extra("--scheduler", "Dask", "cluster") from None
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UserError(
            f"cannot reach a Dask scheduler at {address}: {str(error).splitlines()[0]}"
        ) from error
    executor = _AsBytes(client.get_executor(pure=False))
    with contextlib.ExitStack() as stack:
        # Dask logs a lost connection at length, where one line will do.
        for logger in map(logging.getLogger, ("distributed", "distributed.client")):
            stack.callback(logger.setLevel, logger.level)
            logger.setLevel(logging.CRITICAL)
        stack.enter_context(client)
        stack.enter_context(warnings.catch_warnings())
        warnings.filterwarnings("ignore", "Sending large graph")  # archives travel, so that no disk is shared
        try:
            # Workers come and go. With none, one call waits for the first.
            yield lambda: [executor] * max(1, sum(client.nthreads().values()))
        except distributed.KilledWorker as error:
            raise UserError(
                "workers keep dying, perhaps out of memory; the same command continues from here"
            ) from error
        except Exception as error:
            if client.status == "running" and not isinstance(error, distributed.comm.core.CommClosedError):
                raise
            raise UserError(
                f"lost the Dask scheduler at {address}; the same command continues from here"
            ) from None
