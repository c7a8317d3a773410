"""Pauli strings and their signed sums, as people write them."""

import re
from collections.abc import Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from ketmix.core import checks
from ketmix.measurements.labels import PAULI_OPERATORS
from ketmix.measurements.tally import distinct_rows

LETTERS = "IXYZ"
_TERM = re.compile(
    r"(?P<sign>[+-]?)\s*(?:(?P<size>(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?)\s*\*?\s*)?"
    r"(?:(?P<sparse>[IXYZ]\d+(?:[\s*]*[IXYZ]\d+)*)|(?P<dense>[IXYZ]+))?\s*"
    r"(?:/\s*(?P<over>[1-9]\d*\.?\d*)\s*)?"
)
_DIVIDED = re.compile(r"\((.*)\)\s*/\s*([1-9]\d*\.?\d*)", re.DOTALL)


def is_sum(value: Any) -> bool:
    """Text, a mapping from strings to coefficients, or a Pauli sum of Qiskit or PennyLane."""
    qiskit = type(value).__name__ in ("Pauli", "SparsePauliOp")
    return isinstance(value, str | Mapping) or qiskit or bool(getattr(value, "pauli_rep", None))


def is_string(text: str) -> bool:
    """Whether this is one string, with at most a sign."""
    return bool(re.fullmatch(r"\s*[+-]?\s*[IXYZ][IXYZ\d\s*]*", text))


def many_terms(name: str, values: Sequence[Any], n: int) -> tuple[np.ndarray, ...]:
    """The `terms` of all the `values`: which each is from, its letters and its coefficient."""
    if not len(values):
        raise ValueError(f"{name} is empty")
    if all(isinstance(v, str) and len(v) == n and not v.strip(LETTERS) for v in values):
        return np.arange(len(values)), codes(list(values)), np.ones(len(values))
    found = [terms(f"{name}[{index}]", value, n) for index, value in enumerate(values)]
    letters, sizes = zip(*found, strict=True)
    return np.arange(len(found)).repeat(list(map(len, sizes))), np.vstack(letters), np.hstack(sizes)


def strings(name: str, values: Sequence[Any], n: int) -> tuple[np.ndarray, np.ndarray]:
    """The letters and the signs of single strings."""
    owners, letters, sizes = many_terms(name, values, n)
    if len(owners) > len(values) or (abs(sizes) != 1).any():
        raise ValueError(f"{name} must each be one Pauli string; for a sum, use energy")
    return letters, sizes


def collected(letters: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """With equal strings as one, and without those that cancel, unless all do."""
    first, where = distinct_rows(letters)
    sums = np.bincount(where, sizes)
    return (
        (letters[first][sums != 0], sums[sums != 0]) if sums.any() else (0 * letters[:1], sums[:1])
    )


def sparse_name(letters: np.ndarray) -> str:
    return " ".join(f"{LETTERS[letters[site]]}{site}" for site in np.flatnonzero(letters))


def terms(name: str, value: Any, n: int) -> tuple[np.ndarray, np.ndarray]:
    """The (count, n) indices into `LETTERS`, and the coefficients, of a sum on n qubits.

    Text is such as "XX - 0.5 YY", "(II + ZZ) / 2", or "Z0 Z7" with the sites' numbers.
    """
    if isinstance(value, str):
        pairs = _parse(name, value, n)
    else:
        given = value.items() if isinstance(value, Mapping) else _from_library(value, n)
        parts = [(_parse(name, str(key), n), size) for key, size in given]
        pairs = [(row, size * factor) for part, size in parts for row, factor in part]
    sizes = checks.finite_array(f"{name}'s coefficients", [size for _, size in pairs])
    if not len(sizes) or abs(sizes.imag).max() > 1e-12 * abs(sizes).max():
        raise ValueError(f"{name} must have one or more terms, with real coefficients")
    return codes([row for row, _ in pairs]), sizes.real


def codes(texts: list[str]) -> np.ndarray:
    """Equally long strings of `LETTERS`, as their (count, n) indices."""
    table = bytes.maketrans(LETTERS.encode(), bytes(range(4)))
    joined = "".join(texts).encode().translate(table)
    return np.frombuffer(joined, np.uint8).reshape(len(texts), -1)


def _from_library(value: Any, n: int) -> list[tuple[str, Any]]:
    """Qiskit's labels are in the order of sites, and PennyLane's wire k is site k."""
    if words := getattr(value, "pauli_rep", None):
        return [
            (" ".join(f"{p}{wire}" for wire, p in w.items()) or "1", c) for w, c in words.items()
        ]
    if not is_sum(value):
        raise ValueError(f"a {type(value).__name__} is no Pauli sum on {n} qubits")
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
                f"there are {n}, or letters with different sites from 0 to {n - 1}, as in 'Z0', "
                "and a sign between terms"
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
    row = ["I"] * n
    for site, letter in letters.items():
        row[site] = letter
    return "".join(row)


def matrices(letters: np.ndarray) -> np.ndarray:
    """(count, n) indices as (count, 2^n, 2^n) operators."""
    single = np.array([PAULI_OPERATORS[letter] for letter in LETTERS], complex)
    return np.array([reduce(np.kron, single[row]) for row in letters])


def matrix(name: str, value: Any, dim: int) -> np.ndarray:
    letters, sizes = terms(name, value, checks.qubits("the measured system", dim))
    total = np.zeros((dim, dim), complex)
    for row, size in zip(letters, sizes, strict=True):
        total += size * matrices(row[None])[0]
    return total
