"""Wave plates in front of a polariser that transmits H.

Angles are those of the fast axis from H, in degrees. A plate of retardance r is
|fast><fast| + exp(i r) |slow><slow|, and the plates pass the ket U^dagger |H>, for their product U.
"""

import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ketmix.core.fields import Fields
from ketmix.core.linalg import projectors
from ketmix.core.records import Recordable
from ketmix.measurements.labels import bloch_axes, orthogonal

ORDERS = ("qwp-hwp", "hwp-qwp")
"""As the light meets them."""
_NAMES = ("hwp", "qwp")


def plate_kets(angles: np.ndarray, order: str, retardances: ArrayLike = (180, 90)) -> np.ndarray:
    """The (..., 2) kets that are passed at (..., 2) `angles`: the half-wave plate's comes first."""
    ket = np.array([1.0 + 0j, 0])
    for plate in map(_NAMES.index, reversed(order.split("-"))):
        turn, delay = np.radians(angles[..., plate]), np.radians(np.take(retardances, plate))
        slow = np.stack([-np.sin(turn), np.cos(turn)], axis=-1)
        ket = ket + (np.exp(-1j * delay) - 1) * np.vecdot(slow, ket)[..., None] * slow
    return ket


def plate_angles(kets: np.ndarray, order: str) -> np.ndarray:
    """The inverse of `plate_kets`, from the polarisation ellipse's tilt psi and ellipticity chi."""
    x, y, z = np.moveaxis(bloch_axes(projectors(kets)), -1, 0).round(12) + 0.0
    psi, chi = np.degrees(np.arctan2(x, z)) / 2, np.degrees(np.arcsin(y.clip(-1, 1))) / 2
    qwp = psi if order == "qwp-hwp" else -chi
    return np.stack([(psi - chi) / 2 % 90, qwp % 180], axis=-1)


@dataclass(frozen=True, eq=False)
class Plates(Recordable, kind="wave plates"):
    """order: one of `ORDERS`, or "hwp" where there is no quarter-wave plate.
    angles: for each site, the (measurements, 2) angles.
    """

    order: str
    angles: tuple[np.ndarray, ...]

    def effects(self, site: int, ports: int, errors: ArrayLike = (0, 0, 0, 0)) -> np.ndarray:
        """(measurements, ports, 2, 2). `errors` add to the two angles and the two retardances."""
        turns, delays = np.reshape(errors, (2, 2))
        kets = plate_kets(self.angles[site] + turns, self.order, np.add((180, 90), delays))
        return projectors(np.stack([kets, orthogonal(kets)], axis=1)[:, :ports])

    def to_record(self) -> dict[str, Any]:
        return {"order": self.order, "angles": self.angles}

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        order = fields.choice("order", (*ORDERS, "hwp"))
        return cls(order, fields.each("angles", Fields.reals, [None, 2], -math.inf))
