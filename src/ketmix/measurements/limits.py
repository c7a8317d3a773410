"""How large a system may be."""

import math
from collections.abc import Sequence

from ketmix.core import checks

MAX_DIM, MAX_SITES = 256, 1000


def system_text(dims: Sequence[int]) -> str:
    n = len(dims)
    return f"{n} qubit{'s' * (n > 1)}" if set(dims) == {2} else f"dimension {math.prod(dims)}"


def check_size(dims: Sequence[int]) -> None:
    """For what needs the whole state."""
    if math.prod(dims) > MAX_DIM:
        raise checks.TooLargeError(
            f"the data has {system_text(dims)}; the limit is 8 qubits, or dimension {MAX_DIM}, "
            "which for a process counts the input too. For a subsystem's state, use "
            "counts.marginal(sites) (--sites); for observables, entropies and fidelities, "
            "km.shadow (ketmix shadow)"
        )


def check_sites(count: int) -> None:
    if count > MAX_SITES:
        raise checks.TooLargeError(f"the data has {count} sites; the limit is {MAX_SITES}")
