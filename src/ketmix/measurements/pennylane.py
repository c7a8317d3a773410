"""PennyLane's shadows, as plain arrays."""

from typing import Any

import numpy as np

from ketmix.core import checks


def shadow_arrays(bits: Any, recipes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Checked (shots, n) bits, and recipes with 0 = X, 1 = Y, 2 = Z, in the order of wires."""
    wires = list(getattr(bits, "wire_map", ()))
    if recipes is None:
        pair = (bits.bits, bits.recipes) if hasattr(bits, "recipes") else bits
        if len(pair) != 2:
            raise ValueError("a shadow needs both its bits and its recipes")
        bits, recipes = pair
    # Whole numbers stay as they are: a million shots of a hundred qubits take 800 MB as floats.
    bits, recipes = (
        np.asarray(given)
        if isinstance(given, np.ndarray) and given.dtype.kind in "biu"
        else checks.finite_array(name, given, float)
        for name, given in (("bits", bits), ("recipes", recipes))
    )
    if bits.ndim != 2 or bits.shape != recipes.shape or not bits.size:
        raise ValueError(
            f"bits and recipes have shapes {bits.shape} and {recipes.shape}; both must "
            "be (shots, n)"
        )
    if wires and all(isinstance(wire, int | np.integer) for wire in wires):
        if sorted(wires) != list(range(len(wires))):
            raise ValueError(
                f"the shadow's wires are {wires}, and sites count from 0 without gaps; give its "
                "bits and recipes, whose column k is then site k"
            )
        if wires != sorted(wires):
            bits, recipes = bits[:, np.argsort(wires)], recipes[:, np.argsort(wires)]
    found = []
    for array, most in (bits, 1), (recipes, 2):
        if array.min() < 0 or array.max() > most or (array.dtype.kind == "f" and (array % 1).any()):
            raise ValueError("bits must be 0 or 1, and recipes 0 (X), 1 (Y) or 2 (Z)")
        found.append(array.astype(np.uint8, order="C"))
    return found[0], found[1]
