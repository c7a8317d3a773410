"""Which outcome each number in a table of counts belongs to."""

import re
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ketmix.io.counts.settings import Settings, by_site, joined
from ketmix.io.tables.columns import Column, Columns
from ketmix.io.tables.headings import read_heading
from ketmix.io.tables.outcomes import bit_strings, symbols
from ketmix.measurements import labels
from ketmix.measurements.tally import distinct_rows

_OUTCOME_HEADING = re.compile(
    r"(?P<stem>\D*?)[ _]?[(\[|]?(?P<outcome>0x[0-9a-f]+|\d+(\.0)?|([+-]1?)+|[hv]+|[tr]{2,})"
    r"[)\]>⟩]?(?P<unit> ?\(.*\))?"
)


KEPT_DIGITS = 15
"""Of a number in a spreadsheet."""
_AS_TEXT = "A spreadsheet has rounded the column as numbers; save it again from the data, as text"
_NOTATIONS = {
    "digits": "outcome 0 is the +1 eigenstate, or a given basis's first column",
    "signs": "+ is outcome 0",
    "ports": "H or T is outcome 0",
    "hex": "an outcome is its bit string in hexadecimal",
    "decimal": "an outcome is its bit string in decimal",
}


@dataclass(frozen=True)
class Outcomes:
    """The distinct outcomes as written, and the `columns` that they are in or above.

    codes: each number's index into `texts`: (rows, 1) in a long table, (1, columns) in a wide one.
    """

    columns: list[Column]
    texts: list[str]
    codes: np.ndarray

    @property
    def wide(self) -> bool:
        return self.codes.shape[1] > 1


def find_outcomes(table: Columns) -> Outcomes | None:
    if wide := _outcome_columns(table):
        return Outcomes(list(wide), list(wide.values()), np.arange(len(wide))[None])
    if not (found := table.having("outcome", "parity")):
        return None
    # The bits may be put in order only if the bases, too, have a numbered column for each site.
    numbered = sum(column.site is not None for column in table.free if column not in found)
    found = by_site(table, found, found[0].role, numbered >= len(found))
    texts, codes, _ = joined(found)
    return Outcomes(found, list(map(symbols, texts)), codes[:, None])


def _outcome_columns(table: Columns) -> dict[Column, str]:
    """The columns of a wide table, such as 01, |+->, n01 or P(01), with their outcomes."""
    found = {}
    for column in table.free:
        match = _OUTCOME_HEADING.fullmatch(column.name.lower().strip("'\"=").removeprefix("0b"))
        if match and not (column.told and column.role not in ("count", "probability")):
            stem = match["stem"].strip()
            heading = read_heading(("count" if stem in ("", "n") else stem) + (match["unit"] or ""))
            if heading.role in ("count", "probability"):
                found[column] = match["outcome"], heading
    # Where there are both, the probabilities are checked against the counts.
    roles = [heading.role for _, heading in found.values()]
    role = "count" if "count" in roles else "probability"
    if roles.count(role) < 2:
        return {}
    for column, (_, heading) in found.items():
        if not column.told:
            column.role, column.unit = heading.role, heading.unit
        if heading.role != role:
            table.ignored[column] = "the counts are used"
    return {column: name for column, (name, heading) in found.items() if heading.role == role}


def site_sizes(settings: Settings, povms: Mapping[str, np.ndarray]) -> tuple[int, ...]:
    """How many outcomes each site has. One basis for several qubits has a bit for each."""
    sizes = tuple(len(povms[name]) for name in settings.names[0])
    if len(sizes) == 1 and sizes[0] == povms[settings.names[0][0]].shape[-1] > 2:
        return sizes if sizes[0] & (sizes[0] - 1) else (2,) * (sizes[0].bit_length() - 1)
    return sizes


def outcome_indices(
    table: Columns, settings: Settings, sizes: tuple[int, ...], outcomes: Outcomes
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Each number's row in a table of outcomes, that table, and whether those are parities.

    A site that was not measured, I, gets the outcome 0.
    """
    n, qubits = len(sizes), set(sizes) == {2}
    measured = np.ones((len(settings.names), n), bool) & (np.array(settings.names) != "I")
    placeholders = str.maketrans(*("", "") if measured.all() else ("i_", "00"))
    bits, notation = bit_strings([text.translate(placeholders) for text in outcomes.texts])
    indexed = {"2", "3"} <= set(bits) or (
        n > 8 and 2 * sum(bool(b.strip("01")) for b in bits) > len(bits) > 8
    )
    if qubits and indexed and all(re.fullmatch(rf"0|[1-9]\d{{0,{n // 3}}}", b) for b in bits):
        bits, notation = [f"{int(text):b}" for text in bits], "decimal"
    if (
        notation == "digits"
        and _look_rounded(bits)
        and len({s[-1] for s in settings.names} - {"I"}) > 1
    ):
        raise ValueError(f"no outcome has a 1 past its {KEPT_DIGITS}th digit. {_AS_TEXT}")
    # The first bit cannot be 0 every time in two bases, so such zeros were not merely dropped.
    varied = len({setting[0] for setting in settings.names}) > 1
    whole = notation == "signs" or outcomes.wide or varied or not measured.all()
    single = qubits and n > 1 and max(map(len, bits)) == 1 and notation != "ports"
    parity = outcomes.columns[0].role == "parity" or (single and whole)
    table.conventions += [
        _NOTATIONS[notation],
        "each outcome is the parity of the measured qubits"
        if parity
        else "the leftmost letter and bit are the first Kronecker factor",
    ]
    valid = labels.Outcomes((2,) if parity else sizes)
    if outcomes.wide and not len(bits) == len({b.lstrip("0") for b in bits}) == valid.count:
        raise ValueError(f"the header must name each of the {valid.count} outcomes once")

    patterns = measured[:, :1] | True if parity else measured
    distinct, kinds = distinct_rows(patterns)
    patterns = patterns[distinct]
    pairs, first, where = np.unique(
        kinds[settings.rows, None] * len(bits) + outcomes.codes, True, True
    )
    cases = [(patterns[pair // len(bits)], bits[pair % len(bits)]) for pair in pairs]
    # Either every outcome has a bit for each site, or each has those of its measured sites.
    widths = patterns.sum(axis=1).clip(1)[pairs // len(bits)]
    short = all(len(text) <= width for (_, text), width in zip(cases, widths, strict=True))
    whole_width = len(valid.sizes) if patterns.all() else -1
    pad = notation not in ("signs", "ports")
    spread = [
        text if len(text) == whole_width else _spread(text, sites, short, pad)
        for sites, text in cases
    ]
    try:
        digits = valid.table(spread)
    except ValueError:
        wrong = next(index for index, text in enumerate(spread) if not valid.holds(text))
        row, column = divmod(first[wrong], outcomes.codes.shape[1])
        shown = outcomes.texts[pairs[wrong] % len(bits)]
        outcomes.columns[column].refuse(
            row,
            f"{shown!r} is no outcome of {n} site{'s' * (n > 1)}"
            + f". {_AS_TEXT}" * ("e+" in shown),
        )
    distinct, indices = distinct_rows(digits)
    return indices[where].reshape(len(settings.rows), -1), digits[distinct], parity


def _look_rounded(bits: list[str]) -> bool:
    tails = [tail for text in bits if (tail := text.lstrip("0")[KEPT_DIGITS:])]
    return len(tails) > 8 and not any("1" in tail for tail in tails)


def _spread(text: str, measured: np.ndarray, short: bool, pad: bool) -> str:
    """A digit for each site, from those of all sites or, if `short`, of the `measured` ones."""
    width = max(measured.sum(), 1) if short else len(measured)
    text = text.zfill(width) if pad and text else text
    if measured.all() or len(text) != width:
        return text
    given = iter(text if short else np.array(list(text))[measured])
    return "".join(next(given) if site else "0" for site in measured)
