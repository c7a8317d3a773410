"""What `plan` returns."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from ketmix.core.fields import Fields, is_isometry
from ketmix.core.origin import Origin
from ketmix.core.records import Recordable
from ketmix.core.results import Result, attributes
from ketmix.measurements.qiskit.circuits import measuring
from ketmix.planning import blank

if TYPE_CHECKING:
    from qiskit import QuantumCircuit
else:
    QuantumCircuit = Any
SHOWN, WIDTH = 8, 60
"""The settings that a plan prints, by their shots, and the letters of each."""


@dataclass(frozen=True, eq=False, repr=False)
class Plan(Result, Recordable, kind="plan"):
    """Settings to measure. `shots` and `bases` are as `Counts.from_bases` takes them.

    settings, preparations, numbers: each setting's name for each site, what a process is given
        first, and its shots.
    bases: the unitary of each name, whose columns are the outcomes. A name such as t54.736p135.000
        gives the polar and azimuthal angles of outcome 0 on the Bloch sphere, in degrees.
    figure, std: what is to be estimated, and its error from this run alone, if the guess is right.
    equal_std: the same with equal shares of the shots.
    perfect: whether the guess was a pure state or a unitary.

    >>> plan = km.plan([1, 0], 300)
    >>> plan.shots
    {'X': 75, 'Y': 75, 'Z': 150}
    """

    settings: list[tuple[str, ...]]
    preparations: list[str]
    numbers: np.ndarray
    bases: dict[str, np.ndarray]
    figure: str
    std: float
    equal_std: float | None
    perfect: bool
    origin: Origin | None = field(default=None, kw_only=True)

    @property
    def shots(self) -> dict[Any, Any]:
        """By setting: a string if each site's name is one letter, and otherwise a tuple.

        A process has such a mapping for each preparation, as `Counts.from_preparations` takes them.
        """
        letters = max(map(len, self.bases)) == 1
        keys = ["".join(names) if letters else names for names in self.settings]
        pairs = list(zip(keys, self.numbers.tolist(), strict=True))
        nested: dict[Any, Any] = {}
        for name, (key, shots) in zip(self.preparations, pairs, strict=False):
            nested.setdefault(name, {})[key] = shots
        return nested or dict(pairs)

    @property
    def _labels(self) -> list[str]:
        firsts = [f"|{name}> " for name in self.preparations] or [""] * len(self.settings)
        return [
            first + blank.label(names) for first, names in zip(firsts, self.settings, strict=True)
        ]

    @property
    def total(self) -> int:
        return int(self.numbers.sum())

    def csv(self, plates: str | None = None, rate: float = 1000.0, detectors: int = 1) -> str:
        """A blank table that `read_counts` reads once the counts are filled in.

        plates: "qwp-hwp" or "hwp-qwp", as the light meets them, for a table of their angles.
        rate: with plates, the counts a second over a whole basis. It sets the column of times.
        detectors: with plates, 1 on the polariser's H port of each photon, or 2 on both ports.
        """
        given = self.settings, self.preparations, self.numbers, self.bases
        return (
            blank.by_name(*given)
            if plates is None
            else blank.by_angle(*given, plates, rate, detectors)
        )

    def circuits(
        self, circuit: QuantumCircuit | None = None, *, calibrate: bool = False
    ) -> list[QuantumCircuit]:
        """`circuit` with each setting's preparation and measurement, in rz, sx and x gates.

        Transpile it first, and not afterwards: its layout is followed. `Counts.from_qiskit` reads
        the results. `calibrate` adds two circuits at the end, which measure the readout error.
        """
        return measuring(circuit, self.settings, self.bases, calibrate, self.preparations)

    def pubs(
        self, circuit: QuantumCircuit | None = None, *, calibration_shots: int = 0
    ) -> list[tuple[QuantumCircuit, None, int]]:
        """The `circuits` with their shots, for `SamplerV2.run`."""
        circuits = self.circuits(circuit, calibrate=calibration_shots > 0)
        numbers = [*self.numbers.tolist(), calibration_shots, calibration_shots]
        return [(each, None, shots) for each, shots in zip(circuits, numbers, strict=False)]

    def headline(self) -> str:
        return (
            f"{self.total:,} shots in {len(self.settings):,} settings should give the "
            f"{self.figure} to +- {self.std:.2g}."
        )

    def rows(self) -> list[tuple[str, str]]:
        order = np.argsort(-self.numbers, kind="stable")
        shown = order[: SHOWN + (len(order) == SHOWN + 1)]
        names = self._labels
        rows = [
            (names[s][:WIDTH] + "..." * (len(names[s]) > WIDTH), f"{self.numbers[s]:,}")
            for s in shown
        ]
        if rest := self.numbers[order[len(shown) :]].tolist():
            span = " to ".join(dict.fromkeys(f"{n:,}" for n in (rest[-1], rest[0])))
            rows.append((f"{len(rest):,} others", f"{span} each"))
        if self.equal_std is not None:
            rows.append(("equal shares", f"would give +- {self.equal_std:.2g}"))
        return rows

    def notes(self) -> list[str]:
        note = (
            "The guess has no noise. A real run has, and needs more shots, so guess with "
            "the noise that you expect (--noise), or from a short first run."
        )
        return [note] * self.perfect

    def figures(self) -> dict[str, Any]:
        shots = dict(zip(self._labels, self.numbers.tolist(), strict=True))
        return {**attributes(self, "figure std equal_std total"), "shots": shots}

    def to_record(self) -> dict[str, Any]:
        return attributes(
            self, "settings preparations numbers bases figure std equal_std perfect origin"
        )

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        settings = list(fields.each("settings", Fields.each, Fields.text))
        named = Fields("plan's bases", fields.part("bases", dict))
        bases = {name: named.array(name) for name in named.values}
        fields.require(
            all(name == "I" or is_isometry(basis) for name, basis in bases.items())
            and set().union(*settings) <= set(bases),
            "a setting has no basis",
        )
        return cls(
            settings,
            list(fields.each("preparations", Fields.text)),
            fields.reals("numbers", [len(settings)], 1),
            bases,
            fields.text("figure"),
            fields.number("std"),
            fields.optional("equal_std", fields.number),
            fields.part("perfect", bool),
            origin=fields.optional("origin", fields.part, Origin),
        )
