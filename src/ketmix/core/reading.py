"""How data was understood on its way in."""

from dataclasses import dataclass, field


@dataclass(frozen=True)
class Reading:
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
            ("used", "; ".join(f"{name!r}: {text}" for name, text in self.used.items())),
            ("ignored", "; ".join(f"{name!r}: {text}" for name, text in self.ignored.items())),
            ("conventions", "; ".join(self.conventions)),
        ]
        return [(label, text) for label, text in rows if text]
