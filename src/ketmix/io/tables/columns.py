"""A table as columns, each of which must be accounted for.

A reader takes the columns that it can use. `Columns.account` then lets each of the others go only
if it cannot change the answer, and otherwise stops and asks.
"""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import zip_longest
from typing import Any, NoReturn

import numpy as np

from ketmix.core import checks
from ketmix.core.reading import Reading
from ketmix.io.files import FileError, reading
from ketmix.io.tables.cells import ERROR_CELL, Table
from ketmix.io.tables.header import find_body
from ketmix.io.tables.headings import Unit, find_unit, read_heading, unit_as
from ketmix.io.tables.numbers import Marks, complex_number, is_numeric
from ketmix.io.tables.outcomes import is_label

_DATE = re.compile(r"\d{1,4}([-/.])(\d\d?|[A-Za-z]{3})\1\d{1,4}([ T_].*)?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AaPp][Mm])?")
_WITH_UNIT = re.compile(r"(.*\d)\s*([^\d\s.,]+|1?/\w+)")
_DESCRIPTIVE = {
    "repeat": "repeats, added up",
    "note": "a note",
    "planned": "what was planned",
    "state": "a name",
    "preparation": "a name",
    "ambient": "not part of the model",
}
REPEATS = ("a date or time of day", "a row's number", _DESCRIPTIVE["repeat"])
"""What may differ between the repeats of one run."""
NUMBERED_ROWS = 6
"""From this many rows on, 1, 2, 3, ... under an unknown heading is the rows' number."""


class Column:
    """role: what it holds, or "" if that is unknown. `told` is whether the user said so."""

    def __init__(self, name: str, index: int, cells: Sequence[str], owner: Columns) -> None:
        self.name, self.untitled = name or f"column {index + 1}", not name
        self.cells, self._owner = cells, owner
        heading = read_heading(name)
        self.role, self.unit, self.site = heading.role, heading.unit, heading.site
        self.told = False

    @cached_property
    def values(self) -> list[str]:
        """The distinct cells."""
        return list(dict.fromkeys(self.cells))

    @cached_property
    def codes(self) -> np.ndarray:
        """Each row's index into `values`."""
        index = {value: code for code, value in enumerate(self.values)}
        return np.fromiter(map(index.__getitem__, self.cells), int, len(self.cells))

    def each(self, test: Callable[[str], Any]) -> bool:
        """Whether there are filled cells, and they all pass."""
        return any(self.values) and all(map(test, filter(None, self.values)))

    def parse[T](self, function: Callable[[str], T]) -> list[T]:
        """`function` of each of `values`. An error names the line and the column."""
        found = []
        for value in self.values:
            try:
                if ERROR_CELL.fullmatch(value):
                    raise ValueError(f"the spreadsheet's error {value} is not a number or a label")
                found.append(function(value))
            except ValueError as error:
                self.refuse(self.cells.index(value), error)
        return found

    def numbers(self) -> np.ndarray:
        """Each row's complex number."""
        try:
            return np.fromiter(map(complex_number, self.cells), complex, len(self.cells))
        except ValueError:
            self.parse(complex_number)
            raise

    def refuse(self, row: int, cause: ValueError | str) -> NoReturn:
        kind = checks.TooLargeError if isinstance(cause, checks.TooLargeError) else ValueError
        with reading(self._owner.path, self._owner.lines[row]):
            raise kind(f"in the column {self.name!r}, {cause}")

    def amounts(self, peers: Iterable[Column] = ()) -> np.ndarray:
        """Each row's number in the base unit. `peers` also show how its numbers are written."""
        if "db" in self.name.lower().replace("dbm", "db").replace("(", " ").strip(")").split():
            self.refuse(0, "the values are in decibels; convert them to a linear scale")
        if not self.told and not any(map(is_numeric, self.values)) and len(self.cells) > 2:
            self.parse(str)
            self._owner.ask(
                f"the column {self.name!r} has no numbers, so it is no {self.role}", self
            )
        split = {value: self._with_unit(value) for value in self.values}
        first = split[self.values[0]][1]
        # Thousands are not marked in a few seconds, or in a share.
        small = self.role in ("efficiency", "weight", "window") or (
            self.role == "time" and (first is None or first.scale >= 1)
        )
        texts = [text for text, _ in split.values()] + [v for peer in peers for v in peer.values]
        marks = Marks(texts, small or self._owner.delimiter == ",")

        def convert(value: str) -> float:
            text, unit = split[value]
            if (unit and unit.dimension) != (first and first.dimension):
                raise ValueError(f"{value!r} is not in the same kind of unit as {self.values[0]!r}")
            return marks.amount(self.role, text) * (unit.scale if unit else 1)

        found = np.array(self.parse(convert))[self.codes]
        self.unit = first
        return found

    def _with_unit(self, value: str) -> tuple[str, Unit | None]:
        if self.role == "time" and (clock := re.fullmatch(r"(\d+):(\d\d):(\d\d(\.\d+)?)", value)):
            return str(3600 * int(clock[1]) + 60 * int(clock[2]) + float(clock[3])), find_unit("s")
        match = None if value[-1:].isdigit() else _WITH_UNIT.fullmatch(value)
        role = "probability" if match and (self.role, match[2]) == ("count", "%") else self.role
        unit = match and unit_as(role, match[2])
        return (match[1], unit) if match and unit else (value, self.unit)

    @property
    def dimension(self) -> str:
        return self.unit.dimension if self.unit else "plain"

    def splits(self, keys: np.ndarray) -> bool:
        """Whether it tells apart rows that have the same key."""
        pairs = np.unique(keys * len(self.values) + self.codes)
        return len(pairs) > len(np.unique(keys))


class Columns:
    """The columns of `table`, with the roles that the user `told`, which must be among `roles`.

    Unless `strict`, the user may also have named columns that this table lacks.
    """

    def __init__(
        self,
        table: Table,
        told: Mapping[str, str] | None,
        roles: Sequence[str],
        strict: bool = True,
    ) -> None:
        body = find_body(table)
        self.path, self.lines, self.delimiter = table.path, body.lines, table.delimiter
        self.roles, self.headed = (*roles, "ignore"), body.names is not None
        names = body.names or []
        width = len(names) or len(body.rows[0])
        for row, line in zip(body.rows, body.lines, strict=True):
            if len(row) > width:
                raise FileError(
                    f"{self.path}, line {line}: ragged rows; this one has {len(row)} cells, "
                    f"not {width}"
                )
        cells = list(zip_longest(*body.rows, fillvalue=""))
        cells += [("",) * len(body.rows)] * (width - len(cells))
        self.all = [Column(names[i] if names else "", i, c, self) for i, c in enumerate(cells)]
        self.used: dict[Column, str] = {}
        self.ignored = {c: "empty" for c in self.all if not any(c.cells) and self.headed}
        self.conventions: list[str] = []
        self.blocks, self.comments = body.blocks, list(table.comments.values())
        self.skipped = {f"line {line}": f"not data: {t[:60]}" for line, t in body.skipped.items()}
        if told is not None:
            checks.instance("columns", told, Mapping, "a mapping from headings to roles")
            for name, role in told.items():
                self._tell(str(name), str(role), strict)

    def _tell(self, name: str, text: str, strict: bool) -> None:
        def plain(text: str) -> str:
            return " ".join(text.casefold().split())

        found = [c for c in self.all if plain(c.name) == plain(name)] or [
            c for c in self.all if not c.told and fnmatchcase(plain(c.name), plain(name))
        ]
        if not found and strict:
            raise ValueError(f"there is no column {name!r}; the columns are {_names(self.all)}")
        role, _, rest = plain(text).replace("(", " (").partition(" ")
        role = {"projector": "basis", "setting": "basis", "counts": "count"}.get(role, role)
        checks.choice(f"the role of {name!r}", role, self.roles)
        if rest and not unit_as(role, rest) and (find_unit(rest) or Unit("")).dimension != "plain":
            raise ValueError(f"the role of {name!r} was {text!r}; that is no unit of {role}")
        for column in found:
            column.role, column.told = role, True
            column.unit = unit_as(role, rest or column.name)
            if role == "ignore":
                self.ignored[column] = "as asked"

    @property
    def free(self) -> list[Column]:
        return [c for c in self.all if c not in self.used and c not in self.ignored]

    def having(self, *roles: str) -> list[Column]:
        return [column for column in self.free if column.role in roles]

    def one(self, role: str) -> Column | None:
        found = self.having(role)
        if len(found) > 1:
            self.ask(f"the columns {_names(found)} could each be the {role}", found[-1], "ignore")
        return found[0] if found else None

    def use(self, column: Column, meaning: str = "") -> None:
        unit = f" ({column.unit.text})" if column.unit and column.dimension != "plain" else ""
        self.used[column] = (meaning or column.role) + unit

    def amounts(self, column: Column, meaning: str = "") -> np.ndarray:
        """Use a column of numbers."""
        found = column.amounts()
        self.use(column, meaning)
        return found

    def ask(self, cause: str, column: Column | None = None, role: str = "ROLE") -> NoReturn:
        name = column.name if column else "HEADING"
        roles = f" The roles are {', '.join(self.roles)}." * (role == "ROLE")
        raise ValueError(
            f'{cause}. Settle it with --column "{name}={role}", or in Python with '
            f"columns={{{name!r}: {role!r}}}.{roles}"
        )

    def account(self, keys: np.ndarray | None = None) -> None:
        """Let go of the columns that cannot change the answer, and ask about any others.

        Rows with equal `keys` are about to be added up.
        """
        unknown = []
        for column in self.free:
            reason = "" if column.told else harmless(column)
            occasional = "" in column.values or 2 * len(column.values) > len(column.cells)
            grouping = reason not in REPEATS and not (reason == "a note" and occasional)
            several = column.role in ("state", "preparation") and len(column.values) > 1
            if keys is not None and (several or (grouping and column.splits(keys))):
                shown = ", ".join(map(repr, column.values[:3]))
                self.ask(
                    f"the column {column.name!r} tells otherwise equal rows apart ({shown}), as "
                    "with several states or preparations. Keep one state's rows in the file, "
                    "unless they are all repeats of one run",
                    column,
                    "ignore" if reason else "ROLE",
                )
            if reason:
                self.ignored[column] = reason
            else:
                unknown.append(column)
        if unknown:
            self.ask(
                f"the column{'s' * (len(unknown) > 1)} {_names(unknown)} could change the answer, "
                "and the heading does not say how",
                unknown[0],
            )

    def reading(self, layout: str) -> Reading:
        used, ignored = ({c.name: text for c, text in d.items()} for d in (self.used, self.ignored))
        return Reading(layout, used, ignored | self.skipped, tuple(self.conventions))


def _names(columns: Sequence[Column]) -> str:
    return ", ".join([repr(column.name) for column in columns[:12]] + ["..."] * (len(columns) > 12))


def is_timestamp(column: Column) -> bool:
    """Dates, or a clock that only moves on. One that does not may give durations."""
    clock = column.each(_CLOCK.fullmatch) and (np.diff(column.codes) >= 0).all()
    return column.each(_DATE.fullmatch) or bool(clock and len(column.values) > 2)


def harmless(column: Column) -> str:
    """Why a column that no reader took cannot change the answer, or "" if it can."""
    rows = len(column.cells)
    counting = [[str(first + i) for i in range(rows)] for first in (0, 1)]
    if column.role == "date" or is_timestamp(column):
        return "a date or time of day"
    if column.role == "row":
        return "a row's number" if len(column.values) == rows else "a name"
    if column.role in _DESCRIPTIVE:
        return _DESCRIPTIVE[column.role]
    if column.role in ("", "basis") and not column.unit:
        counts_up = column.values == counting[1] and (rows >= NUMBERED_ROWS or column.untitled)
        if counts_up or column.values == counting[0]:
            return "a row's number"
    # A number may be a time or a background, even if it is the same in every row.
    suspect = column.each(lambda value: re.fullmatch("[+-]+", value) and len(column.values) > 1)
    suspect |= column.each(lambda value: value[0].isdecimal())
    suspect |= any(
        is_numeric(value) or is_label(value) or (value.strip("-") and find_unit(value))
        for value in filter(None, column.values)
    )
    return "" if suspect or column.role else "text"
