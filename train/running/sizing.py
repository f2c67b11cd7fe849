"""How many runs learn together, and how much memory they can need."""

from collections.abc import Mapping, Sequence

import psutil

from train.config.plan import Arm, Population
from train.config.request import Config
from train.errors import UserError
from train.running.training import Job
from train.tasks.base import ANY_GAMMA

GIGABYTE = 2**30
POPULATION_BYTES = 1.5 * GIGABYTE
DATASET_POPULATION_BYTES = 0.2 * GIGABYTE  # leaves a million steps and torch room within a gigabyte
PROCESS_BYTES = 0.4 * GIGABYTE
EVALUATION_BYTES = 500  # one run's row of measures, with the copies of it that saving makes


def run_bytes(arm: Arm, config: Config) -> float:
    """The most that one run can need, if every episode lasts to the time limit."""
    steps = config.budget * (arm.task.time_limit if arm.clock == "episode" else 1)
    try:
        learning = config.code.recipe_of(arm).run_bytes(arm.problem(ANY_GAMMA), steps, 30 * arm.starts)
    except ValueError as error:
        raise UserError(f"{arm.name} on {arm.task.env}: {error}") from error
    return learning + EVALUATION_BYTES * (config.budget / arm.eval_every if arm.eval_every else 0)


def population_size(arm: Arm, config: Config) -> int:
    usual = config.code.recipe_of(arm).usual_population(in_step=arm.clock != "episode")
    fitting = int((DATASET_POPULATION_BYTES if arm.dataset else POPULATION_BYTES) // run_bytes(arm, config))
    return 1 if usual == 1 else max(1, min(config.population or usual, fitting))


def in_starting_order(jobs: Mapping[int, Job]) -> list[int]:
    """Long jobs come early, so that none ends alone on one core.

    But first comes one job of each approximator, so that after an install the workers compile different code.
    """
    longest_first = sorted(jobs, key=lambda index: _workload(jobs[index]), reverse=True)
    leading = {
        jobs[index].population.arm.settings.get("approximator"): index for index in reversed(longest_first)
    }
    return sorted(longest_first, key=lambda index: index not in leading.values())


def _workload(job: Job) -> tuple[float, float]:
    """Populations of the usual size take about as long as each other, and longer at a high γ."""
    population = job.population
    usual = job.recipe.usual_population(in_step=population.arm.clock != "episode")
    return len(population.seeds) / usual, max(population.gammas)


def workers_that_fit(populations: Sequence[Population], config: Config) -> int:
    """How many local workers this machine's memory holds. Refuses populations for which that is none."""
    per_run = {arm: run_bytes(arm, config) for arm in {population.arm for population in populations}}
    largest = max(populations, key=lambda population: per_run[population.arm] * len(population.seeds))
    need, total = per_run[largest.arm] * len(largest.seeds) + PROCESS_BYTES, psutil.virtual_memory().total
    if need > total:
        raise UserError(
            f"{largest.arm.name} can need {need / GIGABYTE:.0f} GB, and this machine has {total / GIGABYTE:.0f}.\n"
            f"Ask for fewer --{config.clock}s or a smaller agent, or cap what it stores with --memory."
        )
    return int(total // need)
