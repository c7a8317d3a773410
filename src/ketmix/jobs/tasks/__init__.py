"""The jobs that the command line and sweeps run, with their options as plain values."""

from ketmix.jobs.tasks.compression import Compress
from ketmix.jobs.tasks.estimation import Estimate, EstimateProcess, Shadowing
from ketmix.jobs.tasks.planning import PRIOR_STATES as PRIOR_STATES
from ketmix.jobs.tasks.planning import Planning, Simulate
from ketmix.jobs.tasks.task import Task

TASKS: dict[str, type[Task]] = {
    "compress": Compress,
    "estimate": Estimate,
    "process": EstimateProcess,
    "shadow": Shadowing,
    "plan": Planning,
    "simulate": Simulate,
}
