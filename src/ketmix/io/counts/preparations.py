"""Which state each row of a process's table prepared."""

import re
from collections.abc import Mapping
from typing import Any

from ketmix.io.counts.settings import Settings, by_site, distinct_settings
from ketmix.io.tables.columns import Columns
from ketmix.measurements.preparations import STATES, polarised

_ALSO = {"+i": STATES["r"], "-i": STATES["l"]} | {
    axis + sign: STATES[letters[sign in "m-"]]
    for axis, letters in zip("XYZ", ["+-", "rl", "01"], strict=True)
    for sign in "pm+-"
}


def find_preparations(
    table: Columns, states: Mapping[str, Any] | None, circular: str | None
) -> tuple[Settings, dict[str, Any]] | None:
    """The preparations and the state of each name; None if one state was measured throughout."""
    found = table.having("preparation")
    several = any(column.told or len(set(column.values) - {""}) > 1 for column in found)
    if not several or len(table.free) < len(found) + 2:
        if states is not None:
            table.ask("states were given, and no column holds preparations", None, "preparation")
        return None
    known = STATES | _ALSO | {str(name): state for name, state in (states or {}).items()}

    def split(text: str, sites: int | None) -> tuple[str, ...]:
        bare = re.sub(r"[|>⟩'\"=⊗]", " ", text.replace("\N{MINUS SIGN}", "-"))
        parts = tuple(re.findall(r"[^\s,]+", bare))
        ways = [
            (text.strip(),),
            parts,
            tuple("".join(parts)),
            tuple(re.findall(r"[+-]i|[XYZ].|\S", " ".join(parts))),
        ]
        names = next((way for way in ways if way and set(way) <= set(known)), None)
        if names is None or sites not in (None, len(names)):
            cause = (
                f"the preparation {text!r} is not known. It must have one of 0 1 + - r l or "
                "H V D A R L for each site, or a name that states= (--states FILE) gives"
                if names is None
                else f"the preparation {text!r} is not as long as the first. A spreadsheet turns "
                "01 and +0 into numbers, so write them as |01> and |+0>"
            )
            raise ValueError(
                f"{cause}. (If the rows are all of one state, ketmix estimate pools "
                f'them with --column "{found[0].name}=ignore".)'
            )
        return names

    letters = "".join(value for column in found for value in column.values)
    if states is None and set(letters) & set("HVDARLhvda"):
        kets = polarised([letters.upper()], circular)
        known |= kets | {letter.lower(): ket for letter, ket in kets.items()}
    else:
        table.conventions += ["the preparation r is |0> + i|1>"] * bool(set(letters) & set("rl"))
    return distinct_settings(table, by_site(table, found, "preparation", False), split, True), known
