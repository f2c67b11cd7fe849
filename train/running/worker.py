"""The step of work: take a population's archive, train for a while, and give back the new archive."""

import re
import threading
import time

from agents.learner import NotAsWritten
from agents.one_core import one_core
from train.errors import UserError, unknown
from train.running.training import Job, Training
from train.store import record

SHORTEST_SLICE, LONGEST_SLICE = 1.5, 30.0  # seconds; the longest is about what a kill can lose
TORCH_SLICE = 15.0  # torch computes the runs that wait for a save too, so its slices grow to this
BYTES_PER_SLICE_SECOND = 2e6  # large archives are saved less often, to keep saving a small share

_last = threading.local()  # the population that this worker last advanced, which spares restoring it


def advance(job: Job, archive: bytes | None) -> bytes:
    """Train on from `archive` for one slice of time. The numbers do not depend on where the slices fall."""
    arm = job.population.arm
    try:
        check_device(arm.device)
        with one_core(uses_torch := job.recipe.uses_torch(arm.device)):
            training = _train_a_slice(job, archive, uses_torch)
            started = time.monotonic()
            packed = record.pack(job.population, training.state() | {"timing": training.timing})
            training.seconds_to_save = time.monotonic() - started
            return packed
    except UserError:
        raise
    except NotAsWritten as error:
        raise UserError(str(error)) from error
    except Exception as error:
        error.add_note(f"while training {arm.name}")
        raise


def _train_a_slice(job: Job, archive: bytes | None, uses_torch: bool) -> Training:
    training = _taken_from_memory(job, archive)
    restoring = 0.0
    if not training:
        training = Training(job)
        if archive:
            started = time.monotonic()
            with record.unpack(archive) as saved:
                training.restore(dict(saved))
            restoring = time.monotonic() - started
    overhead = max(
        10 * restoring, 30 * training.seconds_to_save, len(archive or b"") / BYTES_PER_SLICE_SECOND
    )
    shortest = max(SHORTEST_SLICE, min(3 * training.seconds, TORCH_SLICE) * uses_torch)
    # A slow env can take long to play again, and that must stay a small share of the work.
    training.advance(min(max(overhead, shortest), LONGEST_SLICE * max(1, restoring / 3)))
    if training.time < job.population.budget:
        _last.training = training
    return training


def _taken_from_memory(job: Job, archive: bytes | None) -> Training | None:
    training: Training | None = vars(_last).pop("training", None)
    if not (training and archive and training.population == job.population):
        return None
    with record.unpack(archive) as saved:
        return training if int(saved["time"]) == training.time else None


def check_device(device: str, here: bool = True) -> None:
    """Refuse a device that networks cannot run on. If the work is not done `here`, only the name is checked."""
    if not re.fullmatch(r"cpu|cuda(:\d+)?", device):
        raise unknown("device", device, ["cpu", "cuda"])
    if device != "cpu" and here:
        import torch

        if (found := torch.cuda.device_count()) <= int(device.partition(":")[2] or 0):
            raise UserError(
                f"device {device} needs a GPU, and torch finds {found or 'none'}; use --device cpu"
            )
