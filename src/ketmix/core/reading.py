"""How data was understood on its way in."""

from dataclasses import dataclass, field
from typing import Any, Self

from ketmix.core.fields import Fields
from ketmix.core.records import Recordable


@dataclass(frozen=True)
class Reading(Recordable, kind="reading"):
    """What a reader took a file, or another library's object, to mean.

    layout: the kind of file or table.
    used: each column or entry that went into the result, with its meaning and unit.
    ignored: each one that did not, with the reason.
    conventions: what was assumed or converted.
    """

    layout: str
    used: dict[str, str] = field(default_factory=dict)
    ignored: dict[str, str] = field(default_factory=dict)
    conventions: tuple[str, ...] = ()

    def rows(self) -> list[tuple[str, str]]:
        rows = [
            ("read as", self.layout),
            ("used", _grouped(self.used)),
            ("ignored", _grouped(self.ignored)),
            ("conventions", "; ".join(self.conventions)),
        ]
        return [(label, text) for label, text in rows if text]

    def to_record(self) -> dict[str, Any]:
        return {
            "layout": self.layout,
            "used": self.used,
            "ignored": self.ignored,
            "conventions": self.conventions,
        }

    @classmethod
    def from_record(cls, fields: Fields) -> Self:
        return cls(
            fields.text("layout"),
            fields.texts("used"),
            fields.texts("ignored"),
            fields.each("conventions", Fields.text),
        )


def _grouped(entries: dict[str, str]) -> str:
    """The names that share a text, together. A long run of them is cut short."""
    groups: dict[str, list[str]] = {}
    for name, text in entries.items():
        groups.setdefault(text, []).append(repr(name))
    return "; ".join(
        f"{', '.join(names if len(names) <= 8 else [*names[:2], '...', names[-1]])}: {text}"
        for text, names in groups.items()
    )
