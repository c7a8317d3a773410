"""Measured counts, with the measurement that produced them."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np

from ketmix.core import checks
from ketmix.core.fields import Fields, are_positive, close, spot_checks
from ketmix.core.linalg import projectors
from ketmix.core.measurement import as_povm
from ketmix.core.reading import Reading
from ketmix.core.records import Recordable
from ketmix.core.states import as_density
from ketmix.measurements import labels, pennylane
from ketmix.measurements.qiskit import data as qiskit_data

MAX_DIM = 256
MAX_CELLS = 2**22
"""The most outcomes, over all settings, counting a product grid's unmeasured ones."""
MAX_COUNT = 1e15


def check_size(dims: Sequence[int], cells: int) -> None:
    if (dim := math.prod(dims)) > MAX_DIM:
        size = f"{len(dims)} qubits" if set(dims) == {2} else f"dimension {dim}"
        raise checks.TooLargeError(
            f"the data has {size}; the limit is 8 qubits, or dimension {MAX_DIM}"
        )
    if cells > MAX_CELLS:
        raise checks.TooLargeError(
            f"the data has {cells} outcomes in all; the limit is {MAX_CELLS}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class Counts(
    Recordable, kind="counts", version=2, upgrades=[lambda fields: fields | {"tallies": None}]
):
    """Counts on a grid of settings and outcomes. Build one with a `from_...` constructor.

    effects: for each site, (settings, outcomes, d, d) operators. The grid is their Kronecker
        product. A measurement that is no product is a single site.
    counts, exposure, background: (settings, outcomes) arrays. A cell expects
        rate * exposure * tr(effect rho) + background counts.
    multinomial: whether each setting's total was fixed. If not, counts are Poisson with one
        unknown rate.
    dims: the subsystems' dimensions.
    reading: how the file or object that they came from was understood.
    tallies: (blocks, x, y) counts of a readout calibration whose frequencies are in `effects`.
    """

    effects: tuple[np.ndarray, ...]
    counts: np.ndarray
    exposure: np.ndarray
    background: np.ndarray
    multinomial: bool
    dims: tuple[int, ...]
    reading: Reading | None = None
    tallies: np.ndarray | None = None

    def __post_init__(self) -> None:
        if not 0 < self.total < MAX_COUNT:
            raise ValueError(
                f"the counts add up to {self.total:g}; that must be above 0 and below {MAX_COUNT:g}"
            )
        traces = reduce(np.kron, [np.einsum("soaa->so", site).real for site in self.effects])
        if (
            impossible := (self.counts > 0) & (traces * self.exposure + self.background <= 0)
        ).any():
            setting, outcome = np.argwhere(impossible)[0]
            raise ValueError(
                f"setting {setting} has counts for outcome {outcome}, which cannot occur"
            )

    @property
    def dim(self) -> int:
        return math.prod(self.dims)

    @property
    def total(self) -> float:
        return float(self.counts.sum())

    @property
    def freedom(self) -> int:
        """At most how many independent numbers about the state were measured."""
        ranks = [
            np.linalg.matrix_rank(site.reshape(-1, site.shape[-1] ** 2)) for site in self.effects
        ]
        totals = self.exposure.any(axis=1).sum() if self.multinomial else 1
        return int(min(math.prod(ranks) - 1, np.count_nonzero(self.exposure) - totals))

    def __repr__(self) -> str:
        system = (
            f"{len(self.dims)} qubit{'s' * (len(self.dims) > 1)}"
            if set(self.dims) == {2}
            else f"dimension {self.dim}"
        )
        model = "multinomial" if self.multinomial else "Poisson"
        return (
            f"{self.total:,.0f} {model} counts in {self.exposure.any(axis=1).sum()} "
            f"settings, {system}"
        )

    @staticmethod
    def from_pauli(table: Mapping[str, Any]) -> "Counts":
        """From {"XZ": {"00": 480, "11": 520}, ...}. Outcome 0 is the +1 eigenstate."""
        return Counts.from_bases(table, labels.PAULI)

    @staticmethod
    def from_bases(table: Mapping[Any, Any], bases: Mapping[str, Any]) -> "Counts":
        """From product measurements on qubits or qudits.

        `bases` names the single-site measurements: unitaries whose columns are the outcomes, or
        POVMs. Each key of `table` has one name for each site, as a string or a tuple. Each value
        maps outcome strings, one digit a site, to counts, or lists all the counts in order.
        """
        checks.instance("table", table, Mapping, "a mapping from settings to counts")
        povms = {name: as_povm(f"bases[{name!r}]", basis) for name, basis in bases.items()}
        settings = labels.split_settings(list(table), povms)
        sites = [sorted(set(names)) for names in zip(*settings, strict=True)]
        effects = tuple(_stack([povms[name] for name in names]) for names in sites)
        dims = [site.shape[-1] for site in effects]
        if 4 * math.prod(map(len, sites)) > len(settings) * math.prod(dims) ** 2:
            # Few settings share a site's basis, as with random ones, so their grid is mostly empty.
            check_size(dims, len(settings) * math.prod(site.shape[1] for site in effects))
            checks.memory(
                "these settings", 64 * len(settings) * math.prod(site[0].size for site in effects)
            )
            joint = [
                reduce(
                    np.kron,
                    [
                        site[names.index(name)]
                        for site, names, name in zip(effects, sites, setting, strict=True)
                    ],
                )
                for setting in settings
            ]
            outcomes = labels.Outcomes(tuple(site.shape[1] for site in effects))
            rows = np.array([outcomes.vector(f"table[{key!r}]", row) for key, row in table.items()])
            return replace(_multinomial((np.array(joint),), rows), dims=tuple(dims))
        check_size(dims, math.prod(site[..., 0, 0].size for site in effects))
        sizes = tuple(site.shape[1] for site in effects)
        counts = np.zeros((*map(len, sites), math.prod(sizes)))
        outcomes = labels.Outcomes(sizes)
        for setting, (key, row) in zip(settings, table.items(), strict=True):
            where = tuple(names.index(name) for names, name in zip(sites, setting, strict=True))
            counts[where] += outcomes.vector(f"table[{key!r}]", row)
        return _multinomial(effects, counts.reshape(-1, counts.shape[-1]))

    @staticmethod
    def from_povms(
        povms: Sequence[Any], counts: Sequence[Any], dims: Sequence[int] | None = None
    ) -> "Counts":
        """From any measurements: `counts[s][x]` is how often `povms[s]` gave outcome x.

        Each is (outcomes, d, d) elements, or a unitary whose columns are the outcomes.
        """
        if len(povms) != len(counts) or not len(povms):
            raise ValueError(
                f"there are {len(povms)} povms and {len(counts)} rows of counts; they must pair up"
            )
        checked = [as_povm(f"povms[{s}]", povm) for s, povm in enumerate(povms)]
        effects = _stack(checked)
        check_size([effects.shape[-1]], effects[..., 0, 0].size)
        table = np.zeros(effects.shape[:2])
        for s, (povm, row) in enumerate(zip(checked, counts, strict=True)):
            table[s, : len(povm)] = labels.Outcomes((len(povm),)).vector(f"counts[{s}]", row)
        return replace(_multinomial((effects,), table), dims=_subsystems(effects.shape[-1], dims))

    @staticmethod
    def from_projectors(
        projectors: Sequence[Any],
        counts: Any,
        times: Any = 1.0,
        efficiencies: Any = 1.0,
        accidentals: Any = 0.0,
        circular: str | None = None,
        dims: Sequence[int] | None = None,
    ) -> "Counts":
        """From Poisson counts with an unknown rate, one for each projector.

        A projector is a label of the letters H, V, D, A, R and L, a ket, or a positive matrix of
        trace one. Its expected count is rate * time * efficiency * tr(projector rho) + accidentals.
        R and L need `circular`: "R=H+iV" or "R=H-iV".
        """
        columns = {
            "counts": counts,
            "times": times,
            "efficiencies": efficiencies,
            "accidentals": accidentals,
        }
        for name, values in columns.items():
            array = checks.nonnegative_array(name, values)
            if (array.shape != (len(projectors),) and (array.ndim or name == "counts")) or not len(
                projectors
            ):
                raise ValueError(
                    f"{name} has shape {array.shape}; it must have one entry for each of the "
                    f"{len(projectors)} projectors"
                )
            columns[name] = np.broadcast_to(array, len(projectors))
        exposure = columns["times"] * columns["efficiencies"]
        if all(isinstance(projector, str) for projector in projectors):
            kets = labels.polarisations(projectors, circular)
            return product_projectors(kets, columns["counts"], exposure, columns["accidentals"])
        effects = _stack(
            [as_density(f"projectors[{x}]", p)[None] for x, p in enumerate(projectors)]
        )
        check_size([effects.shape[-1]], len(effects))
        seen, exposed, background = (
            column[:, None].copy()
            for column in (columns["counts"], exposure, columns["accidentals"])
        )
        return Counts(
            (effects,), seen, exposed, background, False, _subsystems(effects.shape[-1], dims)
        )

    @staticmethod
    def from_qiskit(experiment_data: Any, condition: str | None = None) -> "Counts":
        """From a qiskit-experiments `StateTomography`: its `ExperimentData`, or its `.data()`.

        The estimate then compares directly with Qiskit's `DensityMatrix`: site 0 is
        Qiskit's highest qubit, the reverse of its order. `condition` gives the heralding bits of
        a conditional experiment, such as "1".
        """
        run = qiskit_data.parse(experiment_data, condition)
        counts = replace(Counts.from_bases(run.table, run.bases), reading=run.reading)
        if run.tallies is not None:
            return counts.with_readout_calibration(run.tallies)
        return counts if run.confusion is None else counts.with_readout_error(run.confusion)

    @staticmethod
    def from_shadows(bits: Any, recipes: Any = None) -> "Counts":
        """From PennyLane's `classical_shadow`: bits and recipes, or a `ClassicalShadow`."""
        bits, recipes = pennylane.shadow_arrays(bits, recipes)
        n = bits.shape[1]
        check_size([2] * n, 0)
        cells = np.ravel_multi_index((*recipes.T, *bits.T), (3,) * n + (2,) * n)
        site = np.array([as_povm(name, labels.PAULI[name]) for name in "XYZ"])
        return _multinomial(
            (site,) * n, np.bincount(cells, minlength=6**n).reshape(3**n, -1).astype(float)
        )

    def with_readout_error(self, confusion: Any) -> "Counts":
        """The same counts, with misreadings in the likelihood.

        Entry [x, y] of a confusion matrix is the probability of reading x when the outcome was y.
        Give one matrix for every site, a list with one for each, or one over all the outcomes.
        The list goes by site, which is the reverse of Qiskit's order of qubits. Qiskit's own
        `LocalReadoutMitigator` or `CorrelatedReadoutMitigator` is put in order for you.
        """
        if self.tallies is not None:
            raise ValueError("these counts already have a readout calibration")
        confusion = qiskit_data.plain_confusion(confusion, self.reading)
        matrices = checks.nonnegative_array("confusion", confusion)
        if matrices.ndim not in (2, 3) or matrices.shape[-1] != matrices.shape[-2]:
            raise ValueError(f"confusion has shape {matrices.shape}; it must hold square matrices")
        if not np.allclose(sums := matrices.sum(axis=-2, keepdims=True), 1, atol=2e-3):
            raise ValueError(
                "confusion's columns must each sum to 1: entry [x, y] is the probability of "
                "reading x when the outcome was y, so yours may need transposing"
            )
        matrices, effects, outcomes = matrices / sums, self.effects, self.counts.shape[1]
        if matrices.ndim == 2:
            matrices = np.array([matrices] * (1 if len(matrices) == outcomes else len(self.dims)))
        if matrices.shape[1] ** len(matrices) != outcomes:
            raise ValueError(
                f"confusion has shape {np.shape(confusion)}, which does not fit {outcomes} "
                "outcomes a setting"
            )
        if [site.shape[1] for site in effects] != [matrices.shape[1]] * len(matrices):
            checks.memory("correlated readout error", 64 * self.counts.size * self.dim**2)
            effects, matrices = (reduce(np.kron, effects),), reduce(np.kron, matrices)[None]
        mixed = (np.einsum("xy,syab->sxab", *pair) for pair in zip(matrices, effects, strict=True))
        return replace(self, effects=tuple(mixed))

    def with_readout_calibration(self, tallies: Any) -> "Counts":
        """As `with_readout_error`, but entry [x, y] counts how often x was read after preparing y.

        The calibration's own shot noise then enters every interval. One matrix for several sites
        is one calibration, whose error they share.
        """
        counts = checks.nonnegative_array("tallies", tallies)
        if counts.ndim not in (2, 3) or counts.shape[-1] != counts.shape[-2]:
            raise ValueError(f"tallies has shape {counts.shape}; it must hold square matrices")
        shots = counts.sum(axis=-2, keepdims=True)
        if not shots.all() or (shots.max() < 1.01 and (counts % 1).any()):
            raise ValueError(
                "tallies must count the readings of every prepared outcome; for probabilities, "
                "use with_readout_error"
            )
        found = self.with_readout_error(counts / shots)
        return replace(found, tallies=counts.reshape(-1, *counts.shape[-2:]))

    def to_record(self) -> dict[str, Any]:
        return {
            "effects": self.effects,
            "counts": self.counts,
            "exposure": self.exposure,
            "background": self.background,
            "multinomial": self.multinomial,
            "dims": self.dims,
            "reading": self.reading,
            "tallies": self.tallies,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        effects = fields.each("effects", Fields.array, [None] * 4)
        multinomial, dims = fields.part("multinomial", bool), fields.each("dims", Fields.integer, 1)
        grid = [math.prod(site.shape[axis] for site in effects) for axis in range(4)]
        fields.require(
            effects and grid[2:] == [math.prod(dims)] * 2,
            f"the effects do not act on subsystems of the dimensions {dims}",
        )
        for site in effects:
            d = site.shape[-1]
            operators = spot_checks(site.reshape(-1, *site.shape[2:]), d)
            fields.require(are_positive(operators), "an effect is not positive")
            fields.require(
                not multinomial or close(site.sum(axis=1), np.eye(d)),
                "a setting's effects do not add up to the identity",
            )
        return cls(
            effects,
            fields.reals("counts", grid[:2]),
            fields.reals("exposure", grid[:2]),
            fields.reals("background", grid[:2]),
            multinomial,
            dims,
            fields.optional("reading", fields.part, Reading),
            fields.optional("tallies", fields.reals, [None] * 3),
        )


def product_projectors(
    kets: np.ndarray, counts: np.ndarray, exposure: np.ndarray, background: np.ndarray
) -> Counts:
    """Poisson counts for the product projectors with (rows, sites, d) normalised `kets`."""
    rows, n, d = kets.shape
    check_size([d] * n, rows)
    sites = projectors(kets).swapaxes(0, 1)
    distinct = [np.unique(site.round(12) + 0.0, True, True, axis=0)[1:] for site in sites]
    grid = [len(first) for first, _ in distinct]
    if math.prod(grid) <= min(MAX_CELLS, rows * d**n):
        effects = tuple(site[first, None] for site, (first, _) in zip(sites, distinct, strict=True))
        cells, size = (
            np.ravel_multi_index([index.ravel() for _, index in distinct], grid),
            math.prod(grid),
        )
    else:
        checks.memory("these projectors", 48 * rows * d ** (2 * n))
        effects = (np.array([reduce(np.kron, row) for row in sites.swapaxes(0, 1)])[:, None],)
        cells, size = np.arange(rows), rows
    totals = [
        np.bincount(cells, column, size)[:, None] for column in (counts, exposure, background)
    ]
    return Counts(effects, totals[0], totals[1], totals[2], False, (d,) * n)


def _multinomial(effects: tuple[np.ndarray, ...], counts: np.ndarray) -> Counts:
    shots = np.broadcast_to(counts.sum(axis=1, keepdims=True), counts.shape)
    dims = tuple(site.shape[-1] for site in effects)
    return Counts(effects, counts, shots, np.zeros_like(counts), True, dims)


def _stack(povms: list[np.ndarray]) -> np.ndarray:
    """Measurements in one array, the shorter ones padded with outcomes that cannot occur."""
    if len(dims := {povm.shape[-1] for povm in povms}) > 1:
        raise ValueError(
            f"one system is measured in the dimensions {sorted(dims)}; they must agree"
        )
    most = max(map(len, povms))
    return np.array([np.pad(povm, ((0, most - len(povm)), (0, 0), (0, 0))) for povm in povms])


def _subsystems(dim: int, dims: Sequence[int] | None) -> tuple[int, ...]:
    if dims is None:
        return (dim,) if dim & (dim - 1) else (2,) * (dim.bit_length() - 1)
    if math.prod(dims) != dim:
        raise ValueError(f"dims was {dims}; its product must be the dimension, {dim}")
    return tuple(checks.integer("dims", size, 2) for size in dims)
