"""How many events each row of a table counted, for how long, and over what background."""

import math
import re
from dataclasses import dataclass

import numpy as np

from ketmix.io.tables.columns import NUMBERED_ROWS, REPEATS, Column, Columns, harmless, is_timestamp

ROUNDING = 0.02
"""How far printed probabilities may miss their sum, or the counts that they came from."""
ELAPSED_VALUES = 5
"""A column headed only "time" that rises through this many values may be a clock."""
LONGEST_WINDOW = 1e-4
"""Seconds. A coincidence window with no unit that is longer than this is in some other unit."""
DIFFERENT_SCATTER, DIFFERENT_SHARE = 5, 0.1
"""Runs are of different states if their chi-square a cell, and the share of counts that are out of
place, are both above these. Less than that is taken as drift."""
_PLAIN = re.compile(r"[0-9]+(\.[0-9]*)?([eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Amounts:
    """counts: (rows, 1), or (rows, outcomes) in a wide table. The others are (rows,)."""

    counts: np.ndarray
    exposure: np.ndarray
    accidentals: np.ndarray


def rows_are_shots(table: Columns) -> bool:
    """Whether a long table has nothing that could be its counts. It may number its shots."""
    if any(column.role == "count" for column in table.ignored):
        return False
    numbering = [c for c in table.having("", "total", "shots") if _numbers_rows(c)]
    if set(_beside_shots(table)) - set(numbering):
        return False
    table.ignored |= dict.fromkeys(numbering, "a shot's number")
    return True


def _beside_shots(table: Columns) -> list[Column]:
    """The columns that could change the answer, and that single shots have no use for."""
    own = "basis", "outcome", "parity", "hwp", "qwp"
    return [column for column in table.free if column.role not in own and not harmless(column)]


def _numbers_rows(column: Column) -> bool:
    """Whether it goes up by one from row to row, except where it starts again from 0 or 1."""
    if (
        column.told
        or len(column.cells) < NUMBERED_ROWS
        or not all(map(_PLAIN.fullmatch, column.values))
    ):
        return False
    numbers = np.array(column.values, float)[column.codes]
    rising = np.diff(numbers) == 1
    return bool(rising.mean() >= 0.75 and (numbers[1:][~rising] <= 1).all())


def single_shots(
    table: Columns, keys: np.ndarray, groups: np.ndarray, sizes: tuple[int, ...], shots: int | None
) -> Amounts:
    """One event a row. About sqrt(outcomes) shots of a setting are enough for some to repeat."""
    totals = np.bincount(groups)
    if len(np.unique(keys)) == len(keys) and totals.mean() ** 2 >= min(math.prod(sizes), 2**100):
        raise ValueError(
            "no column holds the counts, and no outcome is listed twice, as it would be if each "
            "row were one shot. Add a column 'count'"
        )
    if shots is not None and (totals != shots).any():
        raise ValueError(f"shots was {shots}, and not every setting has that many rows")
    table.conventions.append("each row is one shot")
    return Amounts(np.ones((len(keys), 1)), np.ones(len(keys)), np.zeros(len(keys)))


def check_not_totals(
    table: Columns, counted: Column, keys: np.ndarray, groups: np.ndarray, found: Amounts
) -> None:
    """Stop if what was taken for the counts may be the totals beside single shots."""
    totals = not counted.told and (found.counts[:, 0] == np.bincount(groups)[groups]).all()
    if totals and len(np.unique(keys)) < len(keys):
        cause = f"the column {counted.name!r} has each setting's number of rows, as if each row"
        table.ask(f"{cause} were one shot. If not, its role is 'count'", counted, "ignore")


def count_column(table: Columns, long: bool = False) -> Column:
    """The column that holds the counts, or else their probabilities."""
    counts = table.having("count")
    # A rate beside a count is checked against it later.
    whole = [c for c in counts if c.told] or [c for c in counts if c.dimension != "rate"]
    if len(whole) > 1 and whole[0].told:
        raise ValueError(
            f"the columns {[c.name for c in whole]} all hold counts. If they are outcomes, "
            "head them 0, 1 or 00, 01, ...; otherwise give each count a row of its own"
        )
    found = whole[0] if len(whole) == 1 else table.one("count") or table.one("probability")
    if found and found.role == "count":
        return found
    for total in table.having("total", "shots"):
        if found is None or _proportional(found.amounts(), total.amounts(), None):
            total.role = "count"
            return total
    if found is None:
        if empty := [column.name for column in table.ignored if column.role == "count"]:
            raise ValueError(
                f"the column {empty[0]!r} is empty or ignored. If it has formulas, open the "
                "workbook and save it again, so that it holds their values"
            )
        unknown = ", ".join(repr(c.name) for c in table.free if not c.role and not c.untitled)
        cause = "no column is known to hold the counts"
        cause += f"; not understood: {unknown}" * bool(unknown)
        if others := [c.name for c in _beside_shots(table) if long]:
            cause += f". If each row is one shot, give {others} the role 'ignore'"
        table.ask(cause, None, "count")
    return found


def _sums(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """For each row, the sum over the rows of its group."""
    return np.bincount(groups, values)[groups]


def _proportional(shown: np.ndarray, counts: np.ndarray, groups: np.ndarray | None) -> bool:
    """Whether one column is the other rescaled, within each group or else throughout."""
    groups = np.zeros(len(shown), int) if groups is None else groups
    first, second = (x / _sums(x, groups).clip(1e-300) for x in (shown, counts))
    return bool(abs(first - second).max() <= ROUNDING * second.max())


def find_amounts(
    table: Columns, counted: list[Column], groups: np.ndarray | None, sites: int, shots: int | None
) -> Amounts:
    """`groups` has each row's setting, if a setting's outcomes share its shots."""
    values = np.transpose([column.amounts(counted) for column in counted])
    times, window = _times(table), None
    kind = counted[0]
    if len({(column.role, column.dimension) for column in counted}) > 1:
        raise ValueError("the columns of the outcomes are not all in one unit")

    def per_row(column: Column, amounts: np.ndarray) -> np.ndarray:
        if column.dimension != "rate":
            return amounts
        if times is None:
            table.ask(
                f"the column {column.name!r} is a rate, and the error bars need the events "
                "themselves. Name or add a column with each row's integration time",
                None,
                "time",
            )
        return amounts * times

    values = per_row(kind, values.T).T
    for column in counted:
        table.use(column)
    trials = _trials(table, shots, groups is not None or kind.role == "probability", values)
    values = _as_counts(table, kind, values, groups, trials)
    exposure = np.ones(len(values)) if times is None else times
    if groups is None and trials is not None:
        exposure = trials
    for column in table.having("count", "probability"):
        scale = exposure if column.dimension == "rate" else 1
        if len(counted) == 1 and _proportional(column.amounts() * scale, values[:, 0], groups):
            table.ignored[column] = "it follows from the counts"
    for column in table.having("error"):
        table.ignored[column] = "errors come from the counts"
    for column in table.having("efficiency"):
        exposure = exposure * table.amounts(column)

    accidentals = np.zeros(len(values))
    singles, window = table.having("singles"), table.one("window")
    if given := table.one("accidentals"):
        stated = given.unit or given.told or "count" in given.name.lower()
        if kind.dimension == "rate" and not stated:
            cause = f"the counts are a rate, and {given.name!r} may be one too, or be events"
            table.ask(cause, given, "accidentals (Hz)")
        if re.search("(?i)net|corr|subtr", kind.name):
            table.ask(f"{kind.name!r} may be without the accidentals already", given, "ignore")
        accidentals = per_row(given, table.amounts(given))
    elif singles and window:
        if len(singles) != sites or sites < 2 or times is None:
            table.ask(
                f"accidentals from singles need a column of singles for each of the {sites} "
                "photons, at least two, and the time",
                window,
                "ignore",
            )
        seconds = table.amounts(window)
        if window.dimension != "time" and seconds.max() > LONGEST_WINDOW:
            table.ask(f"the column {window.name!r} has no unit", window, "window (ns)")
        product = np.prod([per_row(column, table.amounts(column)) for column in singles], axis=0)
        accidentals = product * (seconds / times) ** (sites - 1)
        table.conventions.append("accidentals = product of singles x (window / time)^(n - 1)")
    elif singles and "window" in " ".join([*table.skipped.values(), *table.comments]).lower():
        cause = "a window is named outside the table. For accidentals, make it a column; if not"
        table.ask(cause + ", leave the singles out", singles[0], "ignore")
    for column in table.having("singles", "window"):
        reason = "the accidentals are given" if given else "accidentals need singles and a window"
        table.ignored[column] = reason
    return Amounts(values, exposure, accidentals)


def _times(table: Columns) -> np.ndarray | None:
    for column in table.having("time"):
        if not column.told and is_timestamp(column):
            column.role = "date"
    if (found := table.one("time")) is None:
        return None
    times = table.amounts(found)
    if not times.all():
        found.refuse(
            int(times.argmin()),
            f'a time is zero; for a clock, say --column "{found.name}=ignore"',
        )
    bare = found.name.lower().replace("(", " ").replace("_", " ").split()[0] in ("t", "time")
    rising = (np.diff(times) >= 0).all() and len(found.values) >= ELAPSED_VALUES
    if bare and rising and not found.told:
        table.ask(
            f"the column {found.name!r} only rises, so it may be a clock, whose role is 'ignore', "
            "or each row's integration time",
            found,
            "time",
        )
    if found.dimension != "time":
        table.conventions.append("times are in seconds")
    return times


def _trials(
    table: Columns, shots: int | None, any_total: bool, values: np.ndarray
) -> np.ndarray | None:
    """The shots behind each row. A mere "total" says that only where it can be checked."""
    found = table.having("shots") or table.having(*["total"] * any_total)
    if not found:
        return None if shots is None else np.full(len(values), float(shots))
    trials = table.amounts(found[0], "shots")
    if not trials.all():
        found[0].refuse(int(trials.argmin()), "the shots are zero")
    if shots is not None and (trials != shots).any():
        table.ask(
            f"shots was {shots}, and the column {found[0].name!r} differs", found[0], "ignore"
        )
    return trials


def _as_counts(
    table: Columns,
    kind: Column,
    values: np.ndarray,
    groups: np.ndarray | None,
    trials: np.ndarray | None,
) -> np.ndarray:
    """Counts, from what may be probabilities or percentages, whatever their heading says."""
    fractional = (values != values.round()).any()
    # A setting that is listed twice sums to twice as much.
    totals = values.sum(axis=1) if groups is None else _sums(values.sum(axis=1), groups)

    def sums_to(whole: float | np.ndarray, rounding: float) -> np.ndarray:
        shares = totals / whole if np.isscalar(whole) else _sums(values.sum(axis=1) / whole, groups)  # type: ignore[arg-type]
        return (abs(shares - shares.round()) <= rounding * shares) & (shares > 0.5)

    probabilities = kind.role == "probability" or kind.dimension == "percent"
    if (
        not probabilities
        and groups is not None
        and trials is not None
        and sums_to(trials, 1e-9).all()
    ):
        return values
    doubtful = not kind.told and kind.dimension == "plain" and (fractional or trials is not None)
    scale = 1.0
    if groups is not None and (probabilities or doubtful) and np.allclose(totals, 100, ROUNDING):
        probabilities, scale = True, 100.0
    probabilities |= bool(doubtful and values.max() <= 1)
    if not probabilities:
        if groups is not None and trials is not None:
            raise ValueError(
                "the counts of a setting do not add up to its shots. Each outcome that occurred "
                "needs a row, 0 as well as 1. If shots were lost or discarded, "
                'leave the shots out (--column "HEADING=ignore", or columns=)'
            )
        return values
    if trials is None:
        raise ValueError(
            f"the values under {kind.name!r} are probabilities or percentages, and error bars need "
            "the number of shots behind them. Give it with shots= (--shots) or a column 'shots'. "
            f'If they are counts after all, say --column "{kind.name}=count"'
        )
    wrong = values.max(axis=1) > scale if groups is None else ~sums_to(scale, ROUNDING)
    if wrong.any():
        cause = "a probability is above 1" if groups is None else "the probabilities miss 1 in sum"
        kind.refuse(int(wrong.argmax()), cause)
    table.conventions.append(f"counts = {'percentage' if scale > 1 else 'probability'} x shots")
    return (values * trials[:, None] / scale).round(6)


def check_repeats(table: Columns, keys: np.ndarray, groups: np.ndarray, found: Amounts) -> None:
    """Stop if runs that are about to be added up are plainly of different states.

    Rows with equal `keys` should share a rate, up to a factor for each run in each of `groups`.
    """
    marks = [c for c, why in table.ignored.items() if why in REPEATS]
    for column in [None, *marks]:
        runs = table.blocks if column is None else column.codes
        if not runs.any() or runs.max() + 1 == len(keys) > 2:
            continue
        batches = np.unique(groups * (runs.max() + 1) + runs, return_inverse=True)[1]
        seen, scale = found.counts.sum(axis=1), found.exposure
        for _ in range(20):
            rates = np.transpose([_sums(c, keys) for c in found.counts.T])
            expected = rates * (scale / _sums(scale, keys).clip(1e-300))[:, None]
            scale = scale * _sums(seen, batches) / _sums(expected.sum(axis=1), batches).clip(1e-300)
        misses = found.counts - expected
        scatter = (misses**2 / (expected + 1)).mean()
        if scatter > DIFFERENT_SCATTER and abs(misses).sum() > DIFFERENT_SHARE * seen.sum():
            cause = "differ too much to be repeats on one state. Keep one state's rows in the file"
            if column is None:
                raise ValueError(f"the blocks under the repeated header {cause}")
            table.ask(f"the runs in {column.name!r} {cause}, or add them anyway", column, "ignore")
