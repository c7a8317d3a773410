"""What a column's heading says. A heading is understood only if every word of it is.

So this vocabulary decides how often the user is asked, and never whether a column is dropped.
"""

import math
import re
from dataclasses import dataclass

_SECONDS = {
    "s|secs?|seconds?": 1.0,
    "ms|msec|milliseconds?": 1e-3,
    "[uμ]s|[uμ]sec|microseconds?": 1e-6,
    "ns|nsec|nanoseconds?": 1e-9,
    "ps|picoseconds?": 1e-12,
    "mins?|minutes?": 60.0,
    "h|hr|hours?": 3600.0,
}
_OTHERS = {
    r"hz|cps|rate|s\^?(-1|⁻¹)": ("rate", 1.0),
    "khz|kcps": ("rate", 1e3),
    "mhz|mcps": ("rate", 1e6),
    "%|percent|pct": ("percent", 0.01),
    "°|deg|degrees?": ("angle", 1.0),
    "rad|radians?": ("angle", 180 / math.pi),
    r"-*|#|1|counts?|cts|shots|events|a\.? ?u\.?|none": ("plain", 1.0),
}


@dataclass(frozen=True)
class Unit:
    """`scale` converts to seconds, counts a second, a fraction or degrees, by `dimension`."""

    dimension: str
    scale: float = 1.0
    text: str = ""


def find_unit(text: str) -> Unit | None:
    text = text.strip(" ()[]")
    plain = text.casefold()
    per = re.fullmatch(r"(?:1|counts?|cts|c)? ?(?:/|per[ _]) ?([1-9]\d*)? ?(\w+)", plain)
    for pattern, scale in _SECONDS.items():
        if re.fullmatch(pattern, per[2] if per else plain):
            if per:
                return Unit("rate", 1 / scale / int(per[1] or 1), text)
            return Unit("time", scale, text)
    found = (unit for pattern, unit in _OTHERS.items() if re.fullmatch(pattern, plain))
    return next((Unit(*unit, text) for unit in found), None)


@dataclass(frozen=True)
class Role:
    """A heading needs one of the `keys`, and may have `extras` and a unit of these `dimensions`."""

    keys: str
    extras: str = ""
    dimensions: tuple[str, ...] = ()
    per_site: bool = False


_COUNTS = "counts?|cts|cnts?|coincidences?|coincs?|cc|clicks|events|pairs|occurrences"
_TIMED = "integration|acquisition|acq|exposure|dwell"
_PHOTONS = "photons?|qubits?|q|arm|site|mode|channel|ch|detector|det"
ROLES = {
    "basis": Role(
        "bas[ie]s|settings?|projectors?|proj|projections?|measurements?|meas|paulis?|observable"
        "|polari[sz]ations?|pol|analy[sz]ers?",
        f"string|name|label|{_PHOTONS}",
        per_site=True,
    ),
    "outcome": Role(
        "outcomes?|results?|bitstrings?|bits?|eigenvalue",
        f"measurement|measured|strings?|hex|{_PHOTONS}",
        per_site=True,
    ),
    "count": Role(
        f"{_COUNTS}|frequency|freq|tally", "raw|measured|observed|photons?|n|num", ("rate",)
    ),
    "probability": Role(
        "probabilit(y|ies)|probs?|p|fractions?|populations?|percent|percentage",
        "measured|observed",
        ("percent",),
    ),
    "shots": Role("n?shots", "total|n|num"),
    "total": Role("n|total|sum|number", _COUNTS),
    "time": Role(
        f"times?|t|duration|tint|seconds|{_TIMED}",
        "int|measurement|meas|count|counting|collection|live",
        ("time",),
    ),
    "efficiency": Role(
        "efficiency|efficiencies|eff|eta", f"relative|rel|detection|{_PHOTONS}", ("percent",), True
    ),
    "accidentals": Role("accidentals?|accid|acc|background|bg|bkg|dark", f"{_COUNTS}|n", ("rate",)),
    "singles": Role("singles?", f"counts?|{_PHOTONS}", ("rate",), True),
    "window": Role("window", "coincidences?|coinc|time|width", ("time",)),
    "hwp": Role("hwp", f"angle|{_PHOTONS}", ("angle",), True),
    "qwp": Role("qwp", f"angle|{_PHOTONS}", ("angle",), True),
    "weight": Role("weights?|w|priors?|multiplicity", "probability", ("percent",)),
    "preparation": Role(
        "preparations?|preps?|prepared|inputs?", f"states?|initial|name|label|{_PHOTONS}", (), True
    ),
    "state": Role("states?|sample", "initial|target|name|label"),
    "planned": Role("planned", f"shots|{_COUNTS}"),
    "repeat": Role("run|repeat|repetition|rep|trial|batch", "number|no|nr|id|index"),
    "row": Role(
        "index|idx|id|row|no|nr|line|unnamed", "number|measurement|meas|job", per_site=True
    ),
    "date": Role("date|timestamp|datetime|stamp|elapsed|clock", "time|unix|utc", ("time",)),
    "note": Role("notes?|comments?|remarks?|label|name|description|operator|user", ""),
    "ambient": Role(
        "temperature|temp|wavelength|humidity", "room|lab|k|c|mk|nm", ("percent",), True
    ),
    "error": Role(
        "errors?|err|std|stdev|stderr|sigma|uncertainty", f"{_COUNTS}|poisson|dev", ("rate",)
    ),
}
"""`hwp` and `qwp` are the angles of half- and quarter-wave plates."""
_SITES = {"a": 0, "alice": 0, "signal": 0, "b": 1, "bob": 1, "idler": 1, "c": 2, "charlie": 2}


def words(text: str) -> list[str]:
    return re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", text).casefold())


@dataclass(frozen=True)
class Heading:
    """role: one of `ROLES`, or "" if the heading is not understood.
    site: the number of the qubit or photon that it names.
    """

    role: str = ""
    unit: Unit | None = None
    site: int | None = None


def _splits(text: str) -> list[tuple[str, Unit | None]]:
    """The ways to see a name and then a unit in `text`, longest unit first."""
    starts = [m.start() for m in re.finditer(r"(?<![^\W_])|[/%°]|(?<=[a-z])[A-Z]", text[:80])]
    found = [(text[:i], find_unit(text[i:])) for i in starts if text[i:].strip(" )]")]
    return [(name, unit) for name, unit in found if unit and not unit.text.isdecimal()]


def _fitting(unit: Unit | None, role: str) -> Unit | None:
    dimensions = ROLES[role].dimensions
    if unit and unit.text.startswith("/") and "time" in dimensions:
        return find_unit(unit.text[1:])  # "time / s"
    return unit if unit and unit.dimension in ("plain", *dimensions) else None


def unit_as(role: str, text: str) -> Unit | None:
    """The unit in a heading whose role the user gave."""
    units = [unit for _, unit in _splits(text)] + [find_unit("rate")] * ("rate" in words(text))
    fitting = (_fitting(unit, role) for unit in units) if role in ROLES else ()
    return next((unit for unit in fitting if unit and unit.dimension != "plain"), None)


def read_heading(text: str) -> Heading:
    if text == "#":
        return Heading("row")
    for name, unit in [(text, None), *_splits(text)]:
        parts = [word for word in words(name) if word not in ("of", "in", "the")]
        if unit is None or unit.dimension == "rate":
            unit = unit or find_unit("rate" if "rate" in parts else "%" if "%" in name else "?")
            parts = [word for word in parts if word != "rate"] or ["count"] * bool(unit)
        if unit is None and any(word.startswith("percent") for word in parts):
            unit = find_unit("%")
        sites = [w for w in parts if w in _SITES or (w.isdecimal() and len(w) < 5)]
        site = int(_SITES.get(sites[0], sites[0])) if len(sites) == 1 else None
        rest = [word for word in parts if site is None or word not in sites]
        if site is not None and all(re.fullmatch(_PHOTONS, word) for word in rest):
            return Heading(site=site)
        for key, role in ROLES.items():
            keyed = [word for word in rest if re.fullmatch(role.keys, word)]
            if (
                keyed
                and all(word in keyed or re.fullmatch(role.extras, word) for word in rest)
                and (site is None or role.per_site)
                and (unit is None or _fitting(unit, key))
            ):
                return Heading(key, _fitting(unit, key), site)
    return Heading()
