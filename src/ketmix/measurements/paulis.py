"""Pauli strings and their signed sums, as people write them."""

import re
from collections.abc import Mapping
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.measurements.labels import PAULI_OPERATORS

LETTERS = "IXYZ"
_TERM = re.compile(
    r"(?P<sign>[+-]?)\s*(?:(?P<size>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*\*?\s*)?"
    r"(?:(?P<sparse>[IXYZ]\d+(?:[\s*]*[IXYZ]\d+)*)|(?P<dense>[IXYZ]+))?\s*"
    r"(?:/\s*(?P<over>[1-9]\d*\.?\d*)\s*)?"
)
_DIVIDED = re.compile(r"\((.*)\)\s*/\s*([1-9]\d*\.?\d*)", re.DOTALL)


def is_sum(value: Any) -> bool:
    """Text, a mapping from strings to coefficients, or Qiskit's Pauli or SparsePauliOp."""
    return isinstance(value, str | Mapping) or type(value).__name__ in ("Pauli", "SparsePauliOp")


def terms(name: str, value: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The (count, n) indices into `LETTERS`, and the coefficients, of a sum on n qubits.

    Text is such as "XX - 0.5 YY", "(II + ZZ) / 2", or "Z0 Z7" with the sites' numbers.
    """
    if isinstance(value, str):
        pairs = _parse(name, value, n)
    else:
        given = value.items() if isinstance(value, Mapping) else _from_qiskit(value)
        parts = [(_parse(name, str(key), n), size) for key, size in given]
        pairs = [(row, size * factor) for part, size in parts for row, factor in part]
    sizes = checks.finite_array(f"{name}'s coefficients", [size for _, size in pairs])
    if not len(sizes) or abs(sizes.imag).max() > 1e-12 * abs(sizes).max():
        raise ValueError(f"{name} must have one or more terms, with real coefficients")
    return codes([row for row, _ in pairs]), sizes.real


def codes(strings: list[str]) -> np.ndarray:
    """Equally long strings of `LETTERS`, as their (count, n) indices."""
    table = bytes.maketrans(LETTERS.encode(), bytes(range(4)))
    joined = "".join(strings).encode().translate(table)
    return np.frombuffer(joined, np.uint8).reshape(len(strings), -1)


def _from_qiskit(value: Any) -> list[tuple[str, Any]]:
    return value.to_list() if hasattr(value, "to_list") else [(value.to_label(), 1)]


def _parse(name: str, given: str, n: int) -> list[tuple[str, float]]:
    text, scale = given.replace("\N{MINUS SIGN}", "-").strip(), 1.0
    if divided := _DIVIDED.fullmatch(text):
        text, scale = divided[1].strip(), float(divided[2])
    found: list[tuple[str, float]] = []
    start = 0
    while start < len(text) or not found:
        term = _TERM.match(text, start)
        row = term and (term["sign"] or not found) and _letters(term, n)
        if not (term and row):
            raise ValueError(
                f"{name} was {given[:200]!r}; it must have I, X, Y or Z for each qubit, of which "
                f"there are {n}, or letters with different sites, such as 'Z{n - 1}', and a sign "
                "between terms"
            )
        found.append(
            (row, float(term["sign"] + (term["size"] or "1")) / float(term["over"] or 1) / scale)
        )
        start = term.end()
    return found


def _letters(term: re.Match[str], n: int) -> str | None:
    if term["dense"] or not (term["sparse"] or term["size"]):
        return term["dense"] if len(term["dense"] or "") == n else None
    factors = re.findall(r"([IXYZ])(\d+)", term["sparse"] or "")
    letters = {int(site): letter for letter, site in factors}
    if len(letters) < len(factors) or max(letters, default=0) >= n:
        return None
    return "".join(letters.get(site, "I") for site in range(n))


def matrices(strings: np.ndarray) -> np.ndarray:
    """(count, n) indices as (count, 2^n, 2^n) operators."""
    single = np.array([PAULI_OPERATORS[letter] for letter in LETTERS], complex)
    return np.array([reduce(np.kron, single[row]) for row in strings])


def matrix(name: str, value: Any, dim: int) -> np.ndarray:
    strings, sizes = terms(name, value, checks.qubits("the measured system", dim))
    total = np.zeros((dim, dim), complex)
    for row, size in zip(strings, sizes, strict=True):
        total += size * matrices(row[None])[0]
    return total
