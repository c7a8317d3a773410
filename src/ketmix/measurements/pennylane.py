"""PennyLane's shadows, as plain arrays."""

from typing import Any

import numpy as np

from ketmix.core import checks


def shadow_arrays(bits: Any, recipes: Any) -> tuple[np.ndarray, np.ndarray]:
    """Checked (shots, n) bits, and recipes with 0 = X, 1 = Y, 2 = Z."""
    if recipes is None:
        pair = (bits.bits, bits.recipes) if hasattr(bits, "recipes") else bits
        if len(pair) != 2:
            raise ValueError("a shadow needs both its bits and its recipes")
        bits, recipes = pair
    bits, recipes = (
        checks.finite_array("bits", bits, float),
        checks.finite_array("recipes", recipes, float),
    )
    if bits.ndim != 2 or bits.shape != recipes.shape or not bits.size:
        raise ValueError(
            f"bits and recipes have shapes {bits.shape} and {recipes.shape}; both must "
            "be (shots, n)"
        )
    if not (np.isin(bits, (0, 1)).all() and np.isin(recipes, (0, 1, 2)).all()):
        raise ValueError("bits must be 0 or 1, and recipes 0 (X), 1 (Y) or 2 (Z)")
    return bits.astype(np.uint8), recipes.astype(np.uint8)
