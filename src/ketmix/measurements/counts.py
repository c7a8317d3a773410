"""Measured counts: a record of what was seen, with a model of the apparatus that saw it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core import checks, linalg
from ketmix.core.channel import Channel
from ketmix.core.fields import Fields, close
from ketmix.core.measurement import as_povm
from ketmix.core.reading import Reading
from ketmix.core.records import Record, Recordable
from ketmix.core.states import MatrixLike, StateLike, as_density
from ketmix.measurements import combining, labels, pennylane, preparations
from ketmix.measurements.apparatus import Apparatus
from ketmix.measurements.building import (
    Row,
    are_probabilities,
    in_bases,
    multinomial,
    product_projectors,
    sampled,
    site_factors,
)
from ketmix.measurements.limits import check_sites, check_size, system_text
from ketmix.measurements.qiskit import data as qiskit_data
from ketmix.measurements.qiskit import samples
from ketmix.measurements.tally import Tally

PAULI = labels.PAULI | {"I": labels.UNMEASURED}


def _from_a_grid(fields: dict[str, Any]) -> dict[str, Any]:
    """Version 1 had every product of the sites' settings, with readout error in the effects."""
    old = Fields("counts", fields | {"effects": tuple(fields["effects"])})
    effects = old.each("effects", Fields.array, [None] * 4)
    choices, sizes = ([site.shape[axis] for site in effects] for axis in (0, 1))
    counts, exposure, background = (
        old.reals(name, [math.prod(choices), math.prod(sizes)])
        for name in ("counts", "exposure", "background")
    )
    run, fixed = np.flatnonzero((exposure + counts).any(axis=1)), old.part("multinomial", bool)
    rows, outcomes = np.nonzero(counts[run])
    tally = {
        "settings": np.transpose(np.unravel_index(run, choices)),
        "rows": rows,
        "outcomes": np.transpose(np.unravel_index(outcomes, sizes)),
        "counts": counts[run][rows, outcomes],
        "exposure": None if fixed else exposure[run, 0],
        "background": None if fixed else background[run, 0],
    }
    apparatus = {"effects": effects, "dims": fields["dims"], "confusion": None, "tallies": None}
    return {
        "tally": Record("tally", 1, tally),
        "apparatus": Record("apparatus", 1, apparatus),
        "reading": fields["reading"],
    }


@dataclass(frozen=True, eq=False, repr=False)
class Counts(Recordable, kind="counts", version=2, upgrades=[_from_a_grid]):
    """Data to estimate from. Build it with a `from_...` constructor, or with `read_counts`.

    A site is a position in the Kronecker product, from the left: the reverse of Qiskit's order.
    `reading` says how the file or object that the counts came from was understood.

    >>> km.Counts.from_pauli({"XZ": {"00": 480, "11": 520}, "ZZ": [9, 0, 0, 1]})
    1,010 multinomial counts in 2 settings, 2 qubits
    """

    tally: Tally
    apparatus: Apparatus
    reading: Reading | None = None

    def __post_init__(self) -> None:
        check_sites(len(self.dims))
        if not self.tally.multinomial:
            check_size(self.dims)
        tally, possible = self.tally, np.ones(len(self.tally.rows), bool)
        for site, effects in enumerate(self.apparatus.effects):
            if not (traces := np.einsum("soaa->so", effects).real > 0).all():
                possible &= traces[tally.settings[tally.rows, site], tally.outcomes[:, site]]
        if tally.exposure is not None and tally.background is not None:
            possible = (
                possible & (tally.exposure > 0)[tally.rows] | (tally.background > 0)[tally.rows]
            )
        if (wrong := np.flatnonzero(~possible & (tally.counts > 0))).size:
            outcome = "".join(map(str, tally.outcomes[wrong[0]]))
            row = tally.rows[wrong[0]]
            raise ValueError(f"setting {row} has counts for outcome {outcome}, which cannot occur")

    @property
    def dims(self) -> tuple[int, ...]:
        """The subsystems' dimensions."""
        return self.apparatus.dims

    @property
    def dim(self) -> int:
        return math.prod(self.dims)

    @property
    def total(self) -> float:
        return float(self.tally.counts.sum())

    @property
    def counts(self) -> np.ndarray:
        """The (settings, outcomes) table, with the settings in the order in which they came."""
        sizes = self.apparatus.sizes
        checks.memory("the table of counts", 8 * len(self.tally.settings) * math.prod(sizes))
        return self.tally.table(sizes)

    def __repr__(self) -> str:
        tally, inputs = self.tally, self.apparatus.inputs
        system = system_text(self.dims[inputs:])
        if inputs:
            kind = "lossy process" if self.apparatus.lossy else "process"
            system = f"a {kind} from {system_text(self.dims[:inputs])} to {system}"
        model = "multinomial" if tally.multinomial else "Poisson"
        run = int(np.count_nonzero(tally.shots if tally.exposure is None else tally.exposure))
        return f"{self.total:,.0f} {model} counts in {run} setting{'s' * (run != 1)}, {system}"

    def __add__(self, other: Counts) -> Counts:
        """Two runs on the same state, in any bases. Poisson runs keep a rate each.

        >>> km.Counts.from_pauli({"Z": [9, 1]}) + km.Counts.from_pauli({"Z": [8, 2], "X": [5, 5]})
        30 multinomial counts in 2 settings, 1 qubit
        """
        if not isinstance(other, Counts):
            return NotImplemented
        tally, apparatus = combining.added(*((c.tally, c.apparatus) for c in (self, other)))
        return Counts(tally, apparatus, combining.readings(self.reading, other.reading))

    def __radd__(self, zero: int) -> Counts:
        """So that `sum` adds runs."""
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def marginal(self, sites: int | Sequence[int]) -> Counts:
        """The counts of these sites, in this order, with the others' outcomes summed over.

        >>> km.Counts.from_pauli({"XZ": [4, 1, 2, 3], "YZ": [5, 0, 5, 0]}).marginal([1]).counts
        array([[16.,  4.]])
        """
        kept = checks.sites("sites", sites, len(self.dims))
        tally, apparatus = combining.marginal(self.tally, self.apparatus, kept)
        return Counts(tally, apparatus, combining.reading_of(self.reading, kept))

    @staticmethod
    def from_pauli(table: Mapping[str, Row]) -> Counts:
        """From {"XZ": {"00": 480, "11": 520}, ...}. Outcome 0 is the +1 eigenstate.

        I marks a qubit that was not measured. Its bit is summed over, or may be left out.

        >>> km.Counts.from_pauli({"ZI": {"00": 4, "01": 5, "10": 1}}).counts
        array([[9., 0., 1., 0.]])
        """
        return Counts.from_bases(table, PAULI)

    @staticmethod
    def from_bases(
        table: Mapping[str, Row] | Mapping[tuple[str, ...], Row], bases: Mapping[str, MatrixLike]
    ) -> Counts:
        """From product measurements on qubits or qudits.

        `bases` names the single-site measurements: (d, d) unitaries whose columns are the outcomes,
        or (outcomes, d, d) POVMs. Each key of `table` has one name for each site, as a string or a
        tuple. Each value maps outcome strings, one digit a site, to counts, or lists them all.

        >>> fourier = np.fft.fft(np.eye(3), norm="ortho")
        >>> km.Counts.from_bases({"ZF": {"02": 7}}, {"Z": np.eye(3), "F": fourier}).dims
        (3, 3)
        """
        checks.instance("table", table, Mapping, "a mapping from settings to counts")
        tally, apparatus = in_bases(list(table.items()), bases)
        return Counts(tally.merged(), apparatus)

    @staticmethod
    def from_preparations(
        table: Mapping[Any, Mapping[Any, Row]],
        states: Mapping[str, StateLike] | None = None,
        *,
        bases: Mapping[str, MatrixLike] | None = None,
        lossy: bool | None = None,
    ) -> Counts:
        """A process's counts: for each preparation, a table as `from_pauli` takes it.

        A preparation has one of 0 1 + - r l for each site, with r = |0> + i|1>, or names in
        `states`. With `bases` the tables are as `from_bases` takes them. If `lossy`, each setting
        had the same number of inputs, so that its total shows how many got through.

        >>> km.Counts.from_preparations({"0+": {"XZ": {"00": 480, "11": 520}}})
        1,000 multinomial counts in 1 setting, a process from 2 qubits to 2 qubits
        """
        checks.instance("table", table, Mapping, "a mapping from preparations to tables")
        for name, part in table.items():
            checks.instance(f"table[{name!r}]", part, Mapping, "a mapping from settings to counts")
        names = [name for name, part in table.items() for _ in part]
        run = in_bases([pair for part in table.values() for pair in part.items()], bases or PAULI)
        return Counts(*preparations.with_loss(preparations.prepared(run, names, states), lossy))

    @staticmethod
    def from_povms(
        povms: Sequence[MatrixLike], counts: Sequence[Row], dims: Sequence[int] | None = None
    ) -> Counts:
        """From any measurements: `counts[s][x]` is how often `povms[s]` gave outcome x.

        Each is (outcomes, d, d) elements, or a unitary whose columns are the outcomes.

        >>> km.Counts.from_povms([np.eye(6)], [[9, 0, 0, 0, 1, 2]], dims=[2, 3])
        12 multinomial counts in 1 setting, dimension 6
        """
        if len(povms) != len(counts) or not len(povms):
            raise ValueError(
                f"there are {len(povms)} povms and {len(counts)} rows of counts; they must pair up"
            )
        checked = [as_povm(f"povms[{s}]", povm) for s, povm in enumerate(povms)]
        entries = [
            labels.Outcomes((len(povm),)).entries(f"counts[{s}]", row, [True])
            for s, (povm, row) in enumerate(zip(checked, counts, strict=True))
        ]
        settings = np.arange(len(checked))[:, None]
        return Counts(multinomial(settings, entries), Apparatus.of([checked], dims))

    @staticmethod
    def from_projectors(
        projectors: Sequence[str] | Sequence[StateLike] | np.ndarray,
        counts: ArrayLike,
        times: ArrayLike = 1.0,
        efficiencies: ArrayLike = 1.0,
        accidentals: ArrayLike = 0.0,
        circular: str | None = None,
        dims: Sequence[int] | None = None,
        *,
        prepared: Sequence[str] | None = None,
        states: Mapping[str, StateLike] | None = None,
        lossy: bool = True,
    ) -> Counts:
        """From Poisson counts with an unknown rate, one for each projector.

        A projector is a label of the letters H, V, D, A, R and L, a ket, or a positive matrix of
        trace one. Its expected count is rate * time * efficiency * tr(projector rho) + accidentals.
        R and L need `circular`: "R=H+iV" or "R=H-iV".

        For a process, `prepared` has each row's preparation, in those letters or as for
        `from_preparations`. Unless `lossy` is false, it may lose some inputs more than others.

        >>> km.Counts.from_projectors(["HH", "HV", "DD"], [980, 21, 1003], times=[1, 1, 2])
        2,004 Poisson counts in 3 settings, 2 qubits
        """
        given = {"counts": counts, "times": times, "efficiencies": efficiencies}
        columns, size = [], len(projectors)
        for name, values in (given | {"accidentals": accidentals}).items():
            array = checks.nonnegative_array(name, values)
            if (array.shape != (size,) and (array.ndim or name == "counts")) or not size:
                raise ValueError(
                    f"{name} has shape {array.shape}; it must have one entry for each of the "
                    f"{size} projectors"
                )
            columns.append(np.broadcast_to(array, size).copy())
        numbers = columns[0], columns[1] * columns[2], columns[3]
        if len(names := [p for p in projectors if isinstance(p, str)]) == size:
            kets = labels.polarisations(names, circular)
            light = "HVDA" + labels.CIRCULAR.get(circular or "", "")
            tally, apparatus = product_projectors(linalg.projectors(kets), *numbers, light)
        else:
            effects = [as_density(f"projectors[{x}]", p)[None] for x, p in enumerate(projectors)]
            tally = Tally.poisson(np.arange(size)[:, None], *numbers)
            if factors := site_factors(apparatus := Apparatus.of([effects], dims)):
                tally, apparatus = product_projectors(factors, *numbers)
        if prepared is None:
            return Counts(tally.merged(), apparatus)
        if len(prepared) != size:
            raise ValueError(f"there are {len(prepared)} preparations for {size} projectors")
        states = preparations.polarised(prepared, circular) if states is None else states
        return Counts(*preparations.prepared((tally, apparatus), prepared, states, lossy))

    @staticmethod
    def from_qiskit(
        experiment_data: object,
        condition: str | None = None,
        *,
        circuits: Sequence[object] | None = None,
    ) -> Counts:
        """From a qiskit-experiments tomography of a state or a process: its data, or `.data()`.

        The estimate then compares directly with Qiskit's `DensityMatrix`: site 0 is Qiskit's
        highest qubit. `condition` gives a conditional experiment's heralding bits, such as "1".

        Or from the results of `Plan.circuits`: those of `SamplerV2` or `backend.run`, or a list of
        `BitArray`s or of `get_counts()`. A list needs the `circuits`, in the same order.

        >>> record = {"counts": {"01": 9}, "metadata": {"m_idx": [0, 1], "clbits": [0, 1]}}
        >>> km.Counts.from_qiskit([record]).counts
        array([[0., 9., 0., 0.]])
        """
        if circuits is not None or samples.recognises(experiment_data):
            if condition is not None:
                raise ValueError("condition is for qiskit-experiments' data; this is none")
            found = samples.parse(experiment_data, circuits)
            counts = Counts(*sampled(found), found.reading)
            return (
                counts if found.tallies is None else counts.with_readout_calibration(found.tallies)
            )
        run = qiskit_data.parse(experiment_data, condition)
        if run.states is None:
            counts = Counts.from_bases(run.table, run.bases)
        else:
            lossy = condition is not None
            counts = Counts.from_preparations(run.table, run.states, bases=run.bases, lossy=lossy)
        counts = replace(counts, reading=run.reading)
        if run.tallies is not None:
            return counts.with_readout_calibration(run.tallies)
        return counts if run.confusion is None else counts.with_readout_error(run.confusion)

    @staticmethod
    def from_shadows(bits: ArrayLike | object, recipes: ArrayLike | None = None) -> Counts:
        """From PennyLane's `classical_shadow`: (shots, n) bits and recipes, or a `ClassicalShadow`.

        >>> km.Counts.from_shadows([[0, 1], [1, 1]], [[0, 2], [1, 2]])
        2 multinomial counts in 2 settings, 2 qubits
        """
        outcomes, settings = pennylane.shadow_arrays(bits, recipes)
        site = np.array([as_povm(name, labels.PAULI[name]) for name in "XYZ"])
        tally = Tally(settings, np.arange(len(settings)), outcomes, np.ones(len(settings)))
        return Counts(tally.merged(), Apparatus.of([site] * settings.shape[1]))

    def with_readout_error(self, confusion: ArrayLike | object) -> Counts:
        """The same counts, with misreadings in the likelihood, taken as exactly known.

        Entry [x, y] of a confusion matrix is the probability of reading x when the outcome was y.
        Give one matrix for every site, a list with one for each, or one over all the outcomes.
        The list goes by site, which is the reverse of Qiskit's order of qubits. Qiskit's own
        `LocalReadoutMitigator` or `CorrelatedReadoutMitigator` is put in order for you.

        >>> counts = km.Counts.from_pauli({"Z": [90, 10]}).with_readout_error([[0.9, 0], [0.1, 1]])
        >>> km.maximum_likelihood(counts)[0, 0].real.round(2)
        np.float64(1.0)
        """
        matrices = qiskit_data.plain_confusion(confusion, self.reading)
        checked = checks.nonnegative_array("confusion", matrices)
        return replace(self, apparatus=self.apparatus.misreading(checked))

    def with_readout_calibration(self, tallies: ArrayLike) -> Counts:
        """As `with_readout_error`, but entry [x, y] counts how often x was read after preparing y.

        The calibration's own shot noise then enters every interval. One matrix for several sites
        is one calibration, whose error they share.

        >>> km.Counts.from_pauli({"Z": [90, 10]}).with_readout_calibration([[450, 9], [50, 491]])
        100 multinomial counts in 1 setting, 1 qubit
        """
        counts = checks.nonnegative_array("tallies", tallies)
        if counts.ndim not in (2, 3) or counts.shape[-1] != counts.shape[-2]:
            raise ValueError(f"tallies has shape {counts.shape}; it must hold square matrices")
        shots = counts.sum(axis=-2, keepdims=True)
        if not shots.all() or are_probabilities(counts, shots):
            raise ValueError(
                "tallies must count the readings of every prepared outcome; for probabilities, "
                "use with_readout_error"
            )
        stack = counts.reshape(-1, *counts.shape[-2:])
        return replace(self, apparatus=self.apparatus.misreading(counts / shots, stack))

    def with_preparation_error(self, error: float | Channel | Sequence[float | Channel]) -> Counts:
        """A process's counts, with errors of the preparations in the likelihood, as exactly known.

        A number is the probability that a site starts in the wrong state, and so is prepared in the
        orthogonal one. A `Channel` acts on a site once it is prepared. Give one for all sites, or
        a list. A readout calibration includes this error, which is then not counted twice.

        >>> km.Counts.from_preparations({"0": {"Z": [98, 2]}}).with_preparation_error(0.01).total
        100.0
        """
        return replace(self, apparatus=preparations.misprepared(self.apparatus, error))

    def to_record(self) -> dict[str, Any]:
        return {"tally": self.tally, "apparatus": self.apparatus, "reading": self.reading}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        tally, apparatus = fields.part("tally", Tally), fields.part("apparatus", Apparatus)
        limits = np.transpose([site.shape[:2] for site in apparatus.effects])
        fields.require(
            tally.settings.shape[1] == len(apparatus.effects)
            and (tally.settings < limits[0]).all()
            and (tally.outcomes < limits[1]).all(),
            "a setting or an outcome is not one of the apparatus's",
        )
        for site in apparatus.effects[apparatus.prepared_sites :] if tally.multinomial else ():
            fields.require(
                close(site.sum(axis=1), np.eye(site.shape[-1])),
                "a setting's effects do not add up to the identity",
            )
        return cls(tally, apparatus, fields.optional("reading", fields.part, Reading))
