"""The step of work: take a population's archive, train for a while, and give back the new archive."""

import contextlib
import threading
import time
from collections.abc import Iterator

import numpy as np
from threadpoolctl import threadpool_limits

from train.config.devices import check_device
from train.errors import UserError
from train.running.job import Job
from train.running.training import Training
from train.store import record

SHORTEST_SLICE, LONGEST_SLICE = 1.5, 30.0  # seconds; the longest is about what a kill can lose
TORCH_SLICE = 15.0  # torch computes the runs that wait for a save too, so its slices grow to this
BYTES_PER_SLICE_SECOND = 2e6  # large archives are saved less often, to keep saving a small share


@contextlib.contextmanager
def one_core(uses_torch: bool) -> Iterator[None]:
    """The same arithmetic wherever it runs: one thread, and in torch no denormals, which are very slow."""
    with contextlib.ExitStack() as stack:
        if uses_torch:
            import torch

            stack.callback(torch.set_num_threads, torch.get_num_threads())
            stack.callback(torch.set_flush_denormal, False)
            torch.set_num_threads(1)
            torch.set_flush_denormal(True)
        stack.enter_context(threadpool_limits(1, "blas"))
        stack.enter_context(np.errstate(all="ignore"))  # overflow is a result here, and is counted
        yield


_last = threading.local()  # the population that this worker last advanced, which spares restoring it
_process_randomness = threading.Lock()


def advance(job: Job, archive: bytes | None) -> bytes:
    """Train on from `archive` for one slice of time. The numbers do not depend on where the slices fall."""
    try:
        check_device(job.device)
        parts = job.parts
        with one_core(parts.approximator.uses_torch(parts.settings, job.device)):
            return record.pack(job.population, _train_a_slice(job, archive).state())
    except UserError:
        raise
    except Exception as error:
        error.add_note(f"while training {job.population.arm.name}")
        raise


def _train_a_slice(job: Job, archive: bytes | None) -> Training:
    if "own loop" in job.parts.approximator.abilities:
        # Its randomness is the process's, so it is trained whole, and by one thread at a time.
        with _process_randomness:
            whole = Training(job)
            while whole.episode < job.episodes:
                whole.advance(LONGEST_SLICE)
        return whole
    training = _taken_from_memory(job, archive)
    restoring = 0.0
    if not training:
        training = Training(job)
        if archive:
            started = time.monotonic()
            with record.unpack(archive) as saved:
                training.restore(dict(saved))
            restoring = time.monotonic() - started
    overhead = max(10 * restoring, len(archive or b"") / BYTES_PER_SLICE_SECOND)
    uses_torch = job.parts.approximator.uses_torch(job.parts.settings, job.device)
    shortest = max(SHORTEST_SLICE, min(3 * training.seconds, TORCH_SLICE) * uses_torch)
    training.advance(min(max(overhead, shortest), LONGEST_SLICE))
    if training.episode < job.episodes:
        _last.training = training
    return training


def _taken_from_memory(job: Job, archive: bytes | None) -> Training | None:
    training: Training | None = vars(_last).pop("training", None)
    if not (training and archive and training.job.population == job.population):
        return None
    with record.unpack(archive) as saved:
        return training if int(saved["episode"]) == training.episode else None
