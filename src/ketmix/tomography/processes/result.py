"""What `estimate_process` returns."""

import math
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.channel import Channel
from ketmix.core.fields import Fields, are_positive, close
from ketmix.core.linalg import dagger, factorize, gram, partial_trace, psd_power, trace
from ketmix.core.origin import Origin
from ketmix.core.records import Recordable
from ketmix.core.results import Question, Result, Summary, attributes, reading_figures
from ketmix.core.states import StateLike, as_density
from ketmix.measurements import paulis
from ketmix.measurements.counts import Counts
from ketmix.measurements.gates import GateLike, as_gate
from ketmix.measurements.labels import split_setting
from ketmix.measurements.preparations import STATES, polarised
from ketmix.tomography import functions as state_functions
from ketmix.tomography import matrices
from ketmix.tomography.fit import Fit
from ketmix.tomography.flaws.result import Flaws, model_figures, model_rows, saved_flaws
from ketmix.tomography.intervals.estimate import Estimate, with_estimates
from ketmix.tomography.intervals.method import Intervals
from ketmix.tomography.marginal import excess
from ketmix.tomography.measured import Measured
from ketmix.tomography.processes import functions
from ketmix.tomography.sampling.sampler import Diagnostics

DIAMOND_UP_TO, ROTATION_UP_TO = 16, 64
"""The Choi state's dimension: two qubits, and three."""
CLEAR = 8
"""In errors of the fidelity: how far the nearest unitary must stand out from the next."""
FALSE_ALARM = 0.05
"""A summary lists the rotation angles that differ from zero, with this chance that any does not."""


@dataclass(frozen=True, eq=False, repr=False)
class Process(Measured, Result, Recordable, kind="process"):
    """What the counts say about a process. Every figure is an `Estimate`, from the counts alone.

    choi: the mean Choi state, of trace one and with the input first. A lossy process's figures are
        those of this state, so they describe what gets through.
    diagnostics: the sampler's; None beyond three qubits, where `choi` is the likeliest state.
    fit, widening, flaws, origin: as a `Posterior` has them.

    A `target` is a unitary, an isometry, a circuit, a `Channel`, or a name such as "cnot".

    >>> table = {p: {b: [50, 50] for b in "XYZ"} for p in "01+r"}
    >>> round(km.estimate_process(km.Counts.from_preparations(table), rng=0).ptm("I", "I").mean, 6)
    1.0
    """

    counts: Counts
    choi: np.ndarray
    fit: Fit
    diagnostics: Diagnostics | None
    widening: float
    flaws: Flaws | None = None
    origin: Origin | None = field(default=None, kw_only=True)

    takes = "target"

    @property
    def dims(self) -> tuple[int, int]:
        """The dimensions of the input and of the output."""
        inputs = self.counts.apparatus.input_dim
        return inputs, self.counts.dim // inputs

    @property
    def lossy(self) -> bool:
        return self.counts.apparatus.lossy

    @cached_property
    def mean(self) -> Channel:
        """The estimate as a physical channel.

        A lossy process's has one more output level, the last, for what is lost. Its overall loss is
        not measured, so the best input is taken to get through in full.
        """
        inputs, outputs = self.dims
        kraus = factorize(self.choi).reshape(-1, inputs, outputs).mT
        passed = (dagger(kraus) @ kraus).sum(axis=0)
        most = np.linalg.eigvalsh(passed)[-1]
        if not self.lossy:
            return Channel(kraus / most**0.5)
        whole = np.zeros((len(kraus) + inputs, outputs + 1, inputs), complex)
        whole[:-inputs, :-1] = kraus / most**0.5
        whole[-inputs:, -1] = psd_power(np.eye(inputs) - passed / most, 0.5)
        return Channel(whole)

    def fidelity(self, target: GateLike) -> Estimate:
        """The process fidelity, or entanglement fidelity: that between the Choi states."""
        rows = self._target(target)
        if (key := rows.tobytes()) not in self._fidelities:
            self._fidelities[key] = self._from_counts(lambda intervals: intervals.fidelity(rows))
        return self._fidelities[key]

    @cached_property
    def _fidelities(self) -> dict[bytes, Estimate]:
        return {}

    def average_fidelity(self, target: GateLike) -> Estimate:
        """The mean over pure inputs, (d F + 1) / (d + 1) for the process fidelity F (Nielsen)."""
        self._unitary("average_fidelity", target)
        d = self.dims[0]
        return self.fidelity(target).mapped(lambda values: (d * values + 1) / (d + 1))

    def ptm(self, output: str, given: str) -> Estimate:
        """An entry of the Pauli transfer matrix, tr(output channel(given)) / d_in."""
        inputs, outputs = self.dims
        pair = paulis.matrix("given", given, inputs).T, paulis.matrix("output", output, outputs)
        low, *_, high = np.linalg.eigvalsh(operator := np.kron(*pair))
        return self._from_counts(lambda intervals: intervals.linear(operator), (low, high))

    @property
    def _qubits(self) -> tuple[int, int]:
        first, second = (checks.qubits("a Pauli transfer matrix's system", d) for d in self.dims)
        return first, second

    @property
    def paulis(self) -> tuple[list[str], list[str]]:
        """The names of the transfer matrix's rows, which are outputs, and of its columns."""
        return functions.pauli_names(self._qubits[1]), functions.pauli_names(self._qubits[0])

    def transfer_matrix(self, target: GateLike | None = None) -> np.ndarray:
        """Every entry as `ptm` estimates it; or the matrix of a `target`, such as `mean`.

        These entries are unbiased, and so need not be those of a physical channel.
        """
        choi = self._unbiased if target is None else gram(self._target(target))
        return functions.transfer_matrices(*self._qubits, choi[None])[0]

    @cached_property
    def _unbiased(self) -> np.ndarray:
        with self._serial():
            return self._intervals.unbiased if self._intervals.model.invertible else self.choi

    @cached_property
    def transfer_std(self) -> np.ndarray:
        """The error of each entry of `transfer_matrix()`."""
        view = partial(functions.transfer_matrices, *self._qubits)
        with self._serial():
            errors = self._intervals.errors(self._unbiased, view).clip(max=1)
        return errors * (errors > 1e-9)

    def unitarity(self) -> Estimate:
        """How well the purity is kept: 1 for a unitary (Wallman et al., arXiv:1503.07865)."""
        d = self.dims[0]
        block = partial(functions.unital_block, d)
        found = self._from_counts(lambda intervals: intervals.squared(block), (0, 1 - d**-2))
        return found.mapped(lambda values: values / (1 - d**-2))

    def diamond_distance(self, target: GateLike) -> Estimate:
        """Half the diamond norm of the difference, for up to two qubits. It lies from 0 to 1."""
        self._require("diamond_distance", DIAMOND_UP_TO)
        if self.lossy:
            raise ValueError("the diamond distance needs the overall loss, which is not measured")
        tangents = partial(functions.diamond, self.dims[0], gram(self._target(target)))
        return self._from_counts(lambda intervals: intervals.curved(tangents, 1, search=False))

    def rotation(self, target: GateLike) -> dict[str, Estimate]:
        """The coherent error, in radians by Pauli string, for up to three qubits.

        The nearest unitary is exp(-i sum_P angle_P P / 2) after the target, so the opposite angles
        correct it. Where no one unitary is clearly nearest, the angles are not `fixed`.
        """
        self._require("rotation", ROTATION_UP_TO)
        unitary, reference = (
            self._unitary("rotation", target, True),
            self._intervals.model.reference,
        )
        names, found = self.paulis[0][1:], {}
        angles, slopes, gap = functions.rotation(reference, unitary)
        if gap < CLEAR * self.incoherent_error().std:
            return dict.fromkeys(names, Estimate(np.linspace(-np.pi, np.pi, 1001), fixed=False))
        for name, angle, slope in zip(names, angles, slopes, strict=True):
            operator = slope + (angle - np.vdot(slope, reference).real) * np.eye(len(slope))
            linear = partial(Intervals.linear, operator=operator)
            found[name] = self._from_counts(linear, (-2 * math.pi, 2 * math.pi))
        return found

    def coherent_error(self, target: GateLike) -> Estimate:
        """The part of one minus the process fidelity that undoing the `rotation` would remove."""
        ket = functions.choi_kets(self._unitary("coherent_error", target, True))
        tangents = partial(functions.coherent, ket)
        return self._from_counts(lambda intervals: intervals.curved(tangents, 1))

    def incoherent_error(self) -> Estimate:
        """The rest: one minus the process fidelity with the nearest unitary."""
        if self.dims[0] != self.dims[1]:
            raise ValueError(f"incoherent_error needs equal dimensions; they are {self.dims}")
        return -self._best_fidelity - -1.0

    @cached_property
    def _best_fidelity(self) -> Estimate:
        return self._from_counts(
            lambda intervals: intervals.curved(state_functions.bell_fidelity, 1)
        )

    def transmission(self, state: StateLike | str, circular: str | None = None) -> Estimate:
        """How much of an input gets through a lossy process, over the mean for all inputs.

        The input is a state, or letters: 0 1 + - r l, or H V D A, and R and L given `circular`.
        """
        if isinstance(state, str):
            kets = STATES | polarised([state], circular)
            state = reduce(np.kron, [kets[letter] for letter in split_setting(state, kets)])
        inputs, outputs = self.dims
        operator = np.kron(inputs * as_density("state", state, inputs).T, np.eye(outputs))
        return self._from_counts(lambda intervals: intervals.linear(operator), (0, inputs))

    def csv(self) -> str:
        """The transfer matrix and its errors, with a line for each entry."""
        return matrices.transfer_csv(self.transfer_matrix(), self.transfer_std, *self.paulis)

    def latex(self) -> str:
        """The transfer matrix, each entry with its error in brackets."""
        return matrices.transfer_latex(self.transfer_matrix(), self.transfer_std, *self.paulis)

    def _target(self, target: GateLike) -> np.ndarray:
        return functions.choi_kets(as_gate(target, *self.dims, self.lossy))

    def _unitary(self, figure: str, target: GateLike, square: bool = False) -> np.ndarray:
        kraus = as_gate(target, *self.dims, self.lossy)
        if not self._is_gate(target) or (square and self.dims[0] != self.dims[1]):
            raise ValueError(f"{figure} needs a target that is unitary")
        return kraus[0]

    def _require(self, figure: str, most: int) -> None:
        if self.counts.dim > most:
            qubits = most.bit_length() // 2
            raise checks.TooLargeError(f"{figure} is for processes of up to {qubits} qubits")

    @property
    def quotable(self) -> bool:
        return self.converged

    def _is_gate(self, target: GateLike) -> bool:
        first, *others = as_gate(target, *self.dims, self.lossy)
        return not others and np.allclose(dagger(first) @ first, np.eye(self.dims[0]), atol=1e-6)

    def estimates(self, question: Question) -> dict[str, Estimate]:
        """The figures that a summary shows, by name. The first is its headline."""
        target = question.target
        found = {} if target is None else {"fidelity": self.fidelity(target)}
        if target is not None and self._is_gate(target):
            found["average_fidelity"] = self.average_fidelity(target)
            if self.dims[0] == self.dims[1] and self.counts.dim <= ROTATION_UP_TO:
                found["coherent_error"] = self.coherent_error(target)
                found["incoherent_error"] = self.incoherent_error()
        if target is not None and self.counts.dim <= DIAMOND_UP_TO and not self.lossy:
            found["diamond_distance"] = self.diamond_distance(target)
        if self.counts.dim <= ROTATION_UP_TO or not found:
            found["unitarity"] = self.unitarity()
        return found

    def summary(self, question: Question) -> Summary:
        found, summary = self.estimates(question), super().summary(question)
        if "coherent_error" in found and set(self.counts.dims) == {2}:
            angles = self.rotation(question.target)
            level = 1 - FALSE_ALARM / len(angles)
            rows = [
                (f"rotation about {name}", f"{angle.describe(question.level)} rad")
                for name, angle in angles.items()
                if math.prod(angle.interval(level)) > 0
            ]
            figures = {name: attributes(angle, "mean std") for name, angle in angles.items()}
            summary = summary.after(rows or [("rotation", "none is shown")], rotation=figures)
        subject = "unitarity" if question.target is None else "process fidelity with the target"
        return with_estimates(summary, found, subject, question.level)

    def figures(self) -> dict[str, Any]:
        small = set(self.counts.dims) == {2} and self.counts.dim <= ROTATION_UP_TO
        return {
            **attributes(self, "dims lossy converged widening"),
            "sampler": self.diagnostics and asdict(self.diagnostics),
            **model_figures(self.fit, self.flaws),
            **reading_figures(self.counts.reading),
            "transfer_matrix": self.transfer_matrix().tolist() if small else None,
            "transfer_std": self.transfer_std.tolist() if small else None,
        }

    def headline(self) -> str:
        verdict = "" if self.converged else "NOT CONVERGED. "
        return f"{verdict}A process from dimension {self.dims[0]} to {self.dims[1]}."

    def rows(self) -> list[tuple[str, str]]:
        apparatus = self.counts.apparatus
        rows = [
            ("data", repr(self.counts)),
            apparatus.readout_row,
            ("preparation error", "none given" if apparatus.preparation is None else "as given"),
            *model_rows(self.fit, self.flaws),
            ("sampler", self.diagnostics.describe() if self.diagnostics else "none at this size"),
        ]
        if self.lossy:
            passed = np.linalg.eigvalsh(partial_trace(self.choi, self.dims, [0]))
            text = f"the worst input passes {passed[0] / passed[-1]:.3f} as often as the best"
            rows.insert(1, ("loss", text))
        return rows + (self.counts.reading.rows() if self.counts.reading else [])

    def notes(self) -> list[str]:
        notes = self.diagnostics.notes() if self.diagnostics else []
        apparatus = self.counts.apparatus
        if apparatus.confusion is None and apparatus.preparation is None:
            notes.append(
                "Neither readout error nor preparation error was given, so both count as errors of "
                "the process. Readout flips of 1% cost about 0.015 of fidelity for each qubit."
            )
        elif self.fit.dispersion > 1:
            notes.append("A readout or preparation error that is overstated also causes a misfit.")
        if not self._intervals.model.complete:
            notes.append(
                "The preparations or measurements are incomplete. The mean channel is one of many "
                "that fit, and the interval of a figure that is not fixed spans them all."
            )
        return notes + self.fit.notes(self.widening)

    def to_record(self) -> dict[str, Any]:
        return attributes(self, "counts choi fit diagnostics widening flaws origin")

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        counts = fields.part("counts", Counts)
        choi, apparatus = fields.array("choi", [counts.dim] * 2), counts.apparatus
        kept = apparatus.lossy or close(excess(choi[None], apparatus.input_dim), 0)
        fields.require(
            apparatus.inputs and close(trace(choi), 1) and are_positive(choi[None]) and kept,
            "the Choi state is not that of a process",
        )
        return cls(
            counts,
            choi,
            fields.part("fit", Fit),
            fields.optional("diagnostics", fields.part, Diagnostics),
            fields.number("widening", 1),
            saved_flaws(fields, counts),
            origin=fields.optional("origin", fields.part, Origin),
        )
