"""What every result can say of itself.

A new kind of result subclasses `Result`, and then prints, saves, sweeps and reports with no edit
elsewhere. It may also register its plots with `plot.plots`.
"""

import json
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, ClassVar, Self

from ketmix.core import checks
from ketmix.core.ensemble import SourceLike
from ketmix.core.fields import Fields
from ketmix.core.printing import Printable
from ketmix.core.reading import Reading
from ketmix.core.records import Recordable

LEVEL = 0.9
"""The probability that an interval holds, unless the user asks for another."""


@dataclass(frozen=True, eq=False)
class Question:
    """What a user asks of a result: a `target` for the fidelity, `test` states, and a `level`.

    Of a state there may also be asked `observables`, and the verdicts on its `entanglement`.
    """

    target: Any = None
    test: SourceLike | None = None
    level: float = LEVEL
    observables: Sequence[str] = ()
    entanglement: bool = False

    def __post_init__(self) -> None:
        checks.number("level", self.level, 0, 1)


def _add_quotable(fields: dict[str, Any]) -> dict[str, Any]:
    figures = fields["figures"]
    return fields | {"quotable": "stop" in figures or bool(figures.get("converged", True))}


@dataclass(frozen=True, repr=False)
class Summary(Printable, Recordable, kind="summary", version=2, upgrades=[_add_quotable]):
    """What the command line prints of a result. `figures` is what it prints with --json.

    inputs: the options and files that it came from, as a report lists them.
    quotable: False if the method fell short, so that the figures do not stand.
    """

    sentence: str
    table: list[tuple[str, str]]
    cautions: list[str]
    figures: dict[str, Any]
    inputs: dict[str, str] = field(default_factory=dict)
    quotable: bool = True

    def headline(self) -> str:
        return self.sentence

    def rows(self) -> list[tuple[str, str]]:
        return self.table

    def notes(self) -> list[str]:
        return self.cautions

    def after(
        self, rows: list[tuple[str, str]], notes: Sequence[str] = (), **figures: Any
    ) -> Summary:
        """With these rows and figures first, and these notes last."""
        return replace(
            self,
            table=rows + self.table,
            cautions=[*self.cautions, *notes],
            figures=figures | self.figures,
        )

    def to_record(self) -> dict[str, Any]:
        # A figure that came out as NaN must not cost the user the whole file.
        figures = json.loads(json.dumps(self.figures), parse_constant=lambda _: None)
        return {
            "headline": self.sentence,
            "rows": self.table,
            "notes": self.cautions,
            "figures": figures,
            "inputs": self.inputs,
            "quotable": self.quotable,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        rows = [(label, text) for label, text in fields.each("rows", Fields.each, Fields.text)]
        figures = json.loads(json.dumps(fields.part("figures", dict), allow_nan=False))
        _check_fractions(figures)
        return cls(
            fields.text("headline"),
            rows,
            list(fields.each("notes", Fields.text)),
            figures,
            fields.texts("inputs"),
            fields.part("quotable", bool),
        )


def _check_fractions(figures: dict[str, Any]) -> None:
    for name in {"fidelity", "test_fidelity", "upper_bound", "purity"} & set(figures):
        figure = figures[name]
        value = figure["mean"] if isinstance(figure, dict) else figure
        if value is not None:
            Fields("reported figures", {name: value}).fraction(name)
    for study in figures.get("studies", []):
        _check_fractions(study)


class Result(Printable):
    """The answer to one call. A `Recordable` one can be saved as well."""

    takes: ClassVar[str] = ""
    """The part of a `Question` that adds a figure: "target", "test" or neither."""

    @property
    def quotable(self) -> bool:
        """Whether the figures stand. A sampler's do not if it fell short."""
        return True

    @abstractmethod
    def figures(self) -> dict[str, Any]:
        """The numbers, as plain values for JSON and for a sweep's table."""

    def summary(self, question: Question) -> Summary:
        """The sentence, table, notes and figures, with any that `question` adds."""
        return Summary(
            self.headline(), self.rows(), self.notes(), self.figures(), {}, self.quotable
        )

    @classmethod
    def compare(cls, results: Sequence[Self]) -> Summary:
        """One summary of several results of this kind."""
        raise ValueError(f"a list of {cls.__name__} has no summary; give one at a time")


def attributes(value: object, names: str) -> dict[str, Any]:
    """Those of `value` with these space-separated names, as figures."""
    return {name: getattr(value, name) for name in names.split()}


def reading_figures(reading: Reading | None) -> dict[str, Any]:
    return {"reading": asdict(reading)} if reading else {}
