"""The jobs that start from files of counts."""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

from ketmix.core import checks
from ketmix.core.checks import Progress
from ketmix.core.results import LEVEL, Question, Summary
from ketmix.io.tables.numbers import amount
from ketmix.jobs import names
from ketmix.jobs.tasks.task import Finder, Frozen, Task, directly, pauli_sums, several
from ketmix.measurements.gates import as_gate
from ketmix.measurements.limits import check_size
from ketmix.reporting.summaries import summarize
from ketmix.shadows.result import Shadow, shadow
from ketmix.tomography.api import estimate, require_a_state
from ketmix.tomography.posterior import Posterior
from ketmix.tomography.priors.prior import PRIOR_NAMES
from ketmix.tomography.processes.api import estimate_process, require_a_process
from ketmix.tomography.processes.result import Process


@dataclass(frozen=True, eq=False, kw_only=True)
class OnCounts(Task):
    """A task that starts from files of counts."""

    counts: Any
    add: Any = None
    target: Any = None
    circular: str | None = None
    sheet: str | None = None
    columns: dict[str, str] | None = None
    shots: int | None = None
    plates: str | None = None
    bases: Any = None
    condition: str | None = None
    readout_error: str | None = None
    readout_calibration: str | None = None
    level: float = LEVEL

    @property
    def files(self) -> list[str | None]:
        readout = self.readout_error, self.readout_calibration
        return [self.counts, *several(self.add), *several(self.bases), *readout]

    def with_counts(self, find: Finder, *more: str) -> Self:
        checks.number("level", self.level, 0, 1)
        wanted = ("circular", "sheet", "shots", "plates", "condition", *more)
        options = {name: getattr(self, name) for name in wanted}
        options["bases"] = several(self.bases) or None
        options["columns"] = self.columns and Frozen(self.columns)
        counts = find(
            names.find_counts,
            (self.counts, *several(self.add)),
            Frozen(options),
            self.readout_error,
            self.readout_calibration,
        )
        return replace(self, counts=counts, add=None, readout_error=None, readout_calibration=None)


@dataclass(frozen=True, eq=False, kw_only=True)
class Estimate(OnCounts):
    prior: Any = "adaptive"
    observables: Any = None
    entanglement: bool = False
    sites: str | None = None
    widen: bool = True
    fit_apparatus: bool = True

    def loaded(self, find: Finder = directly) -> Self:
        task = self.with_counts(find)
        require_a_state(counts := task.counts)
        sites = self.sites
        dims = counts.dims
        if kept := names.whole_numbers("sites", sites):
            dims = tuple(dims[site] for site in checks.sites("sites", kept, len(dims)))
            if counts.tally.multinomial and counts.apparatus.local:
                counts, sites = counts.marginal(kept), None
        check_size(counts.dims)
        target = None if self.target is None else find(names.find_target, self.target, dims)
        asked = several(self.observables)
        if asked:
            asked = find(names.find_observables, asked, checks.qubits("the state", math.prod(dims)))
        prior = find(names.find_prior, self.prior, PRIOR_NAMES)
        return replace(
            task, counts=counts, sites=sites, target=target, prior=prior, observables=asked
        )

    def run(self, progress: Progress = None) -> Posterior:
        posterior = estimate(
            self.counts,
            self.prior,
            self.seed,
            widen=self.widen,
            fit_apparatus=self.fit_apparatus,
            device=self.device,
            progress=progress,
        )
        kept = names.whole_numbers("sites", self.sites)
        return posterior.reduced(kept) if kept else posterior

    def summary(self, result: Posterior) -> Summary:
        asked = several(self.observables), self.entanglement
        return result.summary(Question(self.target, None, self.level, *asked))


@dataclass(frozen=True, eq=False, kw_only=True)
class EstimateProcess(OnCounts):
    states: str | None = None
    lossy: bool | None = None
    preparation_error: float | str | None = None
    widen: bool = True
    fit_apparatus: bool = True

    def loaded(self, find: Finder = directly) -> Self:
        task = self.with_counts(find, "states", "lossy")
        require_a_process(counts := task.counts)
        if self.preparation_error is not None:
            errors = [amount("error", text) for text in str(self.preparation_error).split(",")]
            counts = counts.with_preparation_error(errors if len(errors) > 1 else errors[0])
        inputs = counts.apparatus.input_dim
        target = self.target and find(names.find_gate, self.target)
        if target is not None:
            target = as_gate(target, inputs, counts.dim // inputs, counts.apparatus.lossy)
            target = target[0] if len(target) == 1 else target
        return replace(task, counts=counts, target=target, preparation_error=None)

    def run(self, progress: Progress = None) -> Process:
        return estimate_process(
            self.counts,
            self.seed,
            widen=self.widen,
            fit_apparatus=self.fit_apparatus,
            device=self.device,
            progress=progress,
        )

    def summary(self, result: Process) -> Summary:
        return summarize(result, target=self.target, level=self.level)


@dataclass(frozen=True, eq=False, kw_only=True)
class Shadowing(OnCounts):
    observables: Any = None
    energy: str | None = None
    entropy: bool = False
    sites: str | None = None

    def loaded(self, find: Finder = directly) -> Self:
        task, kept = self.with_counts(find), names.whole_numbers("sites", self.sites)
        counts = task.counts.marginal(kept) if kept else task.counts
        n = len(counts.dims)
        asked = pauli_sums(find, self.observables, self.energy, n)
        target = self.target and find(names.find_large_target, self.target, n)
        return replace(task, counts=counts, target=target, observables=asked, energy=None)

    def run(self, progress: Progress = None) -> Shadow:
        return shadow(self.counts)

    @property
    def question(self) -> Question:
        return Question(self.target, None, self.level, self.observables, self.entropy)

    def summary(self, result: Shadow) -> Summary:
        return result.summary(self.question)
