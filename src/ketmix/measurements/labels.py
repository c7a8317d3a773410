"""What the letters and digits in a table of counts mean."""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from itertools import compress
from typing import Any

import numpy as np

from ketmix.core import checks

_HALF = math.sqrt(0.5)
PAULI = {
    "X": _HALF * np.array([[1, 1], [1, -1]]),
    "Y": _HALF * np.array([[1, 1], [1j, -1j]]),
    "Z": np.eye(2),
}
PAULI_OPERATORS = {
    "I": np.eye(2),
    "X": np.array([[0, 1], [1, 0]]),
    "Y": np.array([[0, -1j], [1j, 0]]),
    "Z": np.diag([1, -1]),
}
UNMEASURED = np.array([np.eye(2), np.zeros((2, 2))])
"""The POVM of a qubit that was not measured, which always gives outcome 0."""
CIRCULAR = {"R=H+iV": "RL", "R=H-iV": "LR"}
"""For each convention, the letters of H + iV and of H - iV."""
AXIS = re.compile(r"t(\d+(?:\.\d+)?)p(-?\d+(?:\.\d+)?)")
POLARISATIONS = np.hstack([PAULI[name] for name in "ZXY"]).T
"""The kets H, V, D, A, H + iV and H - iV."""


def split_setting(
    setting: Any, names: Collection[str], sites: int | None = None
) -> tuple[str, ...]:
    """A setting's name for each site."""
    if not isinstance(setting, str | tuple) or not setting:
        raise ValueError(
            f"the setting {setting!r} must be a string or tuple with a name for each site"
        )
    parts: tuple[Any, ...] = (setting,) if setting in names else tuple(setting)
    for part in dict.fromkeys(parts):
        if part not in names:
            raise ValueError(
                f"{setting!r} has the unknown letter {part!r}; the letters are "
                f"{', '.join(map(str, names))}"
            )
    if sites is not None and len(parts) != sites:
        raise ValueError(
            f"{setting!r} has length {len(parts)} and the first has {sites}; they must "
            "all be as long"
        )
    return parts


def split_settings(settings: Sequence[Any], names: Collection[str]) -> list[tuple[str, ...]]:
    if not settings:
        raise ValueError("the table holds no settings")
    sites = len(split_setting(settings[0], names))
    return [split_setting(setting, names, sites) for setting in settings]


def polarisations(projectors: Sequence[str], circular: str | None) -> np.ndarray:
    """Labels such as "HD" as (rows, photons, 2) kets."""
    letters = split_settings(projectors, list("HVDARL"))
    if circular is not None:
        checks.choice("circular", circular, CIRCULAR)
    elif any("R" in row or "L" in row for row in letters):
        raise ValueError(
            "the projectors use R or L, and laboratories differ on which is which; the wrong one "
            "conjugates the state and fits as well. Say circular='R=H+iV' or circular='R=H-iV' "
            "(--circular on the command line)"
        )
    names = "HVDA" + CIRCULAR[circular or "R=H+iV"]
    kets = dict(zip(names, POLARISATIONS, strict=True))
    return np.array([[kets[letter] for letter in row] for row in letters])


def orthogonal(kets: np.ndarray) -> np.ndarray:
    """The other ket of each qubit's basis."""
    return kets[..., ::-1].conj() * [1, -1]


def bloch_axes(operators: np.ndarray) -> np.ndarray:
    """tr(operator sigma) for sigma = X, Y and Z, on a new last axis."""
    return np.einsum("...ab,pba->...p", operators, [PAULI_OPERATORS[name] for name in "XYZ"]).real


def axis_name(ket: np.ndarray) -> str:
    """The name of the basis that starts with a qubit's `ket`, to a thousandth of a degree."""
    theta = np.degrees(2 * np.arctan2(abs(ket[1]), abs(ket[0])))
    phi = np.degrees(np.angle(ket[1] * ket[0].conj())).round(3) % 360
    name = f"t{theta:.3f}p{phi * (0 < theta.round(3) < 180):.3f}"
    return {"t0.000p0.000": "Z", "t90.000p0.000": "X", "t90.000p90.000": "Y"}.get(name, name)


def named_basis(name: str) -> np.ndarray:
    """X, Y, Z or I; or, for "t54.7p135", the basis along the Bloch axis with those theta and
    phi."""
    if not (match := AXIS.fullmatch(name)):
        return UNMEASURED if name == "I" else PAULI[name]
    theta, phi = np.radians([float(angle) for angle in match.groups()])
    ket = np.array([np.cos(theta / 2), np.exp(1j * phi) * np.sin(theta / 2)])
    return np.stack([ket, orthogonal(ket)], axis=1)


class Outcomes:
    """Outcome strings, one digit a site, for sites with `sizes` outcomes each."""

    def __init__(self, sizes: tuple[int, ...]) -> None:
        self.sizes, self.count = sizes, math.prod(sizes)
        self._type = np.min_scalar_type(max(sizes))
        self._known: dict[Any, list[int]] = {}

    def digits(self, outcome: Any) -> list[int]:
        """Each site's outcome."""
        if outcome not in self._known:
            text = str(outcome).replace(" ", "")
            digits = [text] if len(self.sizes) == 1 else list(text)
            if not (
                text.isdecimal()
                and len(digits) == len(self.sizes)
                and all(int(digit) < size for digit, size in zip(digits, self.sizes, strict=True))
            ):
                highest = "".join(str(size - 1) for size in self.sizes)
                raise ValueError(
                    f"the outcome {outcome!r} must be one from {'0' * len(self.sizes)!r} "
                    f"to {highest!r}"
                )
            self._known[outcome] = list(map(int, digits))
        return self._known[outcome]

    def table(self, outcomes: Sequence[Any]) -> np.ndarray:
        """The (outcomes, sites) `digits`."""
        n = len(self.sizes)
        if n > 1 and all(isinstance(x, str) and len(x) == n and x.isascii() for x in outcomes):
            found = np.frombuffer("".join(outcomes).encode(), np.uint8).reshape(-1, n) - ord("0")
            if (found < np.minimum(self.sizes, 10)).all():
                return found
        return np.array(list(map(self.digits, outcomes)), self._type).reshape(-1, n)

    def holds(self, outcome: Any) -> bool:
        try:
            return bool(self.digits(outcome))
        except ValueError:
            return False

    def index(self, outcome: Any) -> int:
        return int(np.ravel_multi_index(self.digits(outcome), self.sizes))

    @cached_property
    def _every(self) -> np.ndarray:
        return np.transpose(np.unravel_index(np.arange(self.count), self.sizes)).astype(self._type)

    def entries(self, name: str, row: Any, measured: list[bool]) -> tuple[np.ndarray, np.ndarray]:
        """The (k, sites) outcomes that occurred and their k counts, from a mapping or a full list.

        A site that was not `measured` gets the outcome 0, whether `row` has a digit for it or not.
        """
        mapping = isinstance(row, Mapping)
        values = checks.nonnegative_array(name, list(row.values()) if mapping else row)
        if not all(measured) and any(measured):
            part = Outcomes(tuple(compress(self.sizes, measured)))
            widths = {len(str(key).replace(" ", "")) for key in row} if mapping else set()
            if widths == {len(part.sizes)} or (not mapping and values.size == part.count):
                found, values = part.entries(name, row, [True])
                outcomes = np.zeros((len(found), len(self.sizes)), self._type)
                outcomes[:, measured] = found
                return outcomes, values
        if mapping:
            outcomes = self.table(list(row))
        elif values.shape == (self.count,):
            outcomes = self._every
        else:
            raise ValueError(f"{name} has shape {values.shape}; it must hold {self.count} counts")
        seen = values > 0
        return outcomes[seen] * np.array(measured), values[seen]
