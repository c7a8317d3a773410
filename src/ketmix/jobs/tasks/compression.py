"""The job of compressing."""

from dataclasses import dataclass, replace
from typing import Any, Self

from ketmix.compression.api import compress
from ketmix.compression.memory import as_memory
from ketmix.compression.result import Compression
from ketmix.compression.solver import Solver
from ketmix.compression.targets import with_targets
from ketmix.compression.training import Training
from ketmix.core import checks
from ketmix.core.checks import Progress
from ketmix.core.results import Summary
from ketmix.jobs import names
from ketmix.jobs.tasks.task import Finder, Frozen, Task, directly
from ketmix.reporting.summaries import summarize


@dataclass(frozen=True, eq=False, kw_only=True)
class Compress(Task):
    states: Any
    k: int
    encoder_ancillas: int | None = None
    decoder_ancillas: int | None = None
    architecture: str | None = None
    noise: Any = None
    targets: Any = None
    test: Any = None
    test_targets: Any = None
    sheet: str | None = None
    columns: dict[str, str] | None = None
    method: str = "solver"
    starts: int | None = None
    effort: float = Solver.effort
    epochs: int = Training.epochs
    learning_rate: float = Training.learning_rate
    runs: int = Training.runs

    def loaded(self, find: Finder = directly) -> Self:
        # Only the encoding of images depends on k, so other sources are read once for all k.
        def source(name: str, sheet: str | None, strict: bool) -> Any:
            k = self.k if name.startswith("mnist:") else 1
            return find(names.find_source, name, k, sheet, Frozen(self.columns or {}), strict)

        states = source(self.states, self.sheet, True)
        test = None if self.test is None else source(self.test, None, False)
        if test is not None and test.dim != states.dim:
            raise ValueError(
                f"the test states have dimension {test.dim}; the others have {states.dim}"
            )
        if (self.test_targets is None) != (self.test is None or self.targets is None):
            raise ValueError(
                "give test_targets (--test-targets) if, and only if, you give both targets and test"
            )
        noise = None if self.noise is None else find(names.find_noise, self.noise)
        as_memory(noise, self.k)
        targets, test_targets = (
            None if name is None else source(name, None, False)
            for name in (self.targets, self.test_targets)
        )
        return replace(
            self, states=states, noise=noise, test=test, targets=targets, test_targets=test_targets
        )

    def run(self, progress: Progress = None) -> Compression:
        methods: dict[str, Solver | Training] = {
            "solver": Solver(self.starts, effort=self.effort),
            "training": Training(
                self.epochs, learning_rate=self.learning_rate, runs=self.runs, monitor=self.test
            ),
        }
        return compress(
            self.states,
            self.k,
            self.encoder_ancillas,
            self.decoder_ancillas,
            self.seed,
            noise=self.noise,
            targets=self.targets,
            architecture=self.architecture,
            method=methods[checks.choice("method", self.method, methods)],
            cross_validate=self.test is None,
            device=self.device,
            progress=progress,
        )

    @property
    def scored(self) -> Any:
        """The test states, with their targets."""
        return None if self.test is None else with_targets("test", self.test, self.test_targets)

    def summary(self, result: Compression) -> Summary:
        return summarize(result, test=self.scored)
