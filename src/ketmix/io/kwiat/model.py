"""What Quantum-Tomography's counts measure, in whichever file they come."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.core.linalg import normalize, projectors
from ketmix.core.reading import Reading
from ketmix.measurements.building import product_projectors
from ketmix.measurements.counts import Counts
from ketmix.measurements.labels import bloch_axes, orthogonal

FIT_OPTION = "an option of Quantum-Tomography's own fit or report"
DRIFT_OPTION = "intensities apply whenever they are given, as in Quantum-Tomography"
UNCORRECTED = "accidental correction is off"
ONE_DETECTOR = "it applies only with two detectors a photon"


@dataclass
class Notes:
    """A `Reading` while it is being gathered."""

    layout: str
    used: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    conventions: list[str] = field(default_factory=list)


def corrects_accidentals(name: str, value: Any, n: int, notes: Notes) -> bool:
    """Whether the setting `name` turns the correction on. None means that it was not set."""
    word = str(value).lower()
    if value is None or word in ("0", "0.0", "n", "no", "f", "false"):
        cause = "is not set" if value is None else f"is {value!r}"
        notes.conventions.append(f"accidentals are not corrected, since {name} {cause}")
        return False
    if word not in ("1", "1.0", "y", "yes", "t", "true"):
        raise ValueError(f"{name} was {value!r}; it must be 'yes' or 'no', or 1 or 0")
    if n == 1:
        raise ValueError(f"one photon has no accidental coincidences; turn {name} off")
    notes.conventions.append(
        f"accidentals are corrected, since {name} is {value!r}: they are the product of the "
        "singles times (window / time)^(photons - 1)"
    )
    return True


def is_unset(value: Any) -> bool:
    """Quantum-Tomography writes 0 or -1 for an array that was not given."""
    return value in (None, 0, -1, [], [0], [-1])


@dataclass(frozen=True, eq=False)
class Cells:
    """One entry for each coincidence count: the (n, 2) kets that it saw, and its ports.

    windows: in nanoseconds, and zero where accidentals are not corrected.
    singles: the product of the singles of the cell's detectors.
    """

    kets: np.ndarray
    ports: np.ndarray
    counts: np.ndarray
    times: np.ndarray
    intensities: np.ndarray
    efficiencies: np.ndarray
    windows: np.ndarray
    singles: np.ndarray

    def model(self, detectors: int, crosstalk: Any, notes: Notes) -> Counts:
        counts = self._counts(detectors, crosstalk, notes)
        notes.conventions.append(
            "each basis is normalised by its own total, so times and intensities cancel"
            if counts.tally.multinomial
            else "counts are Poisson, with one unknown rate"
        )
        n = self.kets.shape[1]
        layout = f"{notes.layout}, {n} photon{'s' * (n > 1)}, {detectors} detector"
        layout += f"{'s' * (detectors > 1)} a photon"
        reading = Reading(layout, notes.used, notes.ignored, tuple(notes.conventions))
        return Counts(counts.tally, replace(counts.apparatus, light="HVDA"), reading)

    def _counts(self, detectors: int, crosstalk: Any, notes: Notes) -> Counts:
        n, kets, exposure = self.kets.shape[1], self._unit_kets(notes), self._exposure(notes)
        accidentals = self.singles * (self.windows * 1e-9 / self.times) ** (n - 1) * (n > 1)
        if (mixing := _mixing(crosstalk, n, notes)) is not None:
            effects = list(self._mixed(kets, mixing))
            return Counts.from_projectors(effects, self.counts, exposure, 1.0, accidentals)
        if (
            detectors == 2
            and not accidentals.any()
            and np.ptp(self.efficiencies) == 0
            and (grouped := self._by_basis(kets, exposure))
        ):
            return grouped
        tally, apparatus = product_projectors(projectors(kets), self.counts, exposure, accidentals)
        return Counts(tally.merged(), apparatus)

    def _unit_kets(self, notes: Notes) -> np.ndarray:
        lengths = abs(self.kets).max(axis=-1)
        if not ((lengths > 1e-9) & (lengths < 1e9)).all():
            raise ValueError("a row has a ket of zero or enormous length")
        kets = normalize(self.kets)
        notes.conventions.append("kets are (H, V) amplitudes, and the first photon is site 0")
        first = kets[~self.ports.astype(bool)]
        if (abs(first[:, 0].imag * first[:, 1]) > 1e-6).any():
            notes.conventions.append(
                "kets are taken as written; Quantum-Tomography 1.2 conjugates a complex H "
                "amplitude, so its fit differs"
            )
        return kets

    def _exposure(self, notes: Notes) -> np.ndarray:
        """Quantum-Tomography ignores unequal times, so its users put them in the intensities."""
        if not (self.times.all() and self.intensities.all() and self.efficiencies.all()):
            raise ValueError(
                "an integration time, intensity or efficiency is zero; each must be above zero"
            )
        times, intensities = np.log(self.times), np.log(self.intensities)
        if np.ptp(times) > 0 and np.std(intensities - times) < np.std(times) / 2:
            notes.conventions.append(
                "the intensities follow the unequal times, so they are taken to include them"
            )
            return self.intensities * self.efficiencies
        if np.ptp(times) > 0:
            notes.conventions.append(
                "expected counts scale with the unequal times, which Quantum-Tomography 1.2 ignores"
            )
        return self.times * self.intensities * self.efficiencies

    def _mixed(self, kets: np.ndarray, mixing: np.ndarray) -> np.ndarray:
        """Each cell's effect, where `mixing[x, y]` is the weight of outcome y in port x."""
        d = 2 ** kets.shape[1]
        if mixing.shape != (d, d) or not mixing.any(axis=1).all():
            raise ValueError(
                f"crosstalk has shape {mixing.shape}; it must be {d} x {d}, with no row of zeros"
            )
        checks.memory("crosstalk", 64 * len(kets) * d * d)
        effects = []
        for sites, ports in zip(kets, self.ports, strict=True):
            pairs = np.stack([sites, orthogonal(sites)], axis=-1)
            basis = reduce(np.kron, np.where(ports[:, None, None], pairs[..., ::-1], pairs))
            weights = mixing[np.ravel_multi_index(ports, (2,) * len(ports))]
            effects.append((basis * weights / weights.sum()) @ basis.conj().T)
        return np.array(effects)

    def _by_basis(self, kets: np.ndarray, exposure: np.ndarray) -> Counts | None:
        """As multinomial counts, which no drift in the rate can harm, if every basis is whole."""
        axes = bloch_axes(projectors(kets))[..., [2, 0, 1]].round(9)
        flipped = np.take_along_axis(axes, (axes != 0).argmax(axis=-1)[..., None], -1) < 0
        axes, upper = (
            np.where(flipped, -axes, axes) + 0.0,
            np.where(flipped, orthogonal(kets), kets),
        )
        bases, table = {}, defaultdict(lambda: np.zeros((2, *(2,) * kets.shape[1])))  # type: ignore[var-annotated]
        for cell, count in enumerate(self.counts):
            names = tuple(map(str, axes[cell].tolist()))
            bases.update(
                {
                    name: np.c_[ket, orthogonal(ket)]
                    for name, ket in zip(names, upper[cell], strict=True)
                }
            )
            table[names][:, *flipped[cell, :, 0].astype(int)] += count, exposure[cell]
        if not all(np.allclose(seen / seen.max(), 1) for _, seen in table.values()):
            return None
        return Counts.from_bases(
            {names: counts.ravel() for names, (counts, _) in table.items()}, bases
        )


def _mixing(crosstalk: Any, n: int, notes: Notes) -> np.ndarray | None:
    """The crosstalk as one matrix, or None if there is none."""
    if crosstalk is None:
        return None
    mixing = np.eye(1) if is_unset(crosstalk) else checks.nonnegative_array("crosstalk", crosstalk)
    if mixing.ndim == 3 and len(mixing) == n:
        mixing = reduce(np.kron, mixing)
    mixing = np.atleast_2d(mixing)
    if np.array_equal(mixing, np.eye(len(mixing))):
        notes.used["crosstalk"] = "none"
        return None
    notes.used["crosstalk"] = "entry [x, y] is the weight of outcome y in port x; rows sum to 1"
    return mixing
