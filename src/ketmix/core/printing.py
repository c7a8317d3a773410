"""How results print."""

import html
import math
from abc import ABC, abstractmethod


class Printable(ABC):
    """A result that shows as a sentence, a table and notes, in a terminal or a notebook."""

    @abstractmethod
    def headline(self) -> str:
        """The answer in one sentence."""

    @abstractmethod
    def rows(self) -> list[tuple[str, str]]:
        """Labelled figures."""

    def notes(self) -> list[str]:
        """What a reader must know before quoting the figures."""
        return []

    def __repr__(self) -> str:
        rows = self.rows()
        width = max(len(label) for label, _ in rows)
        table = [f"  {label:<{width}}  {text}" for label, text in rows]
        return "\n".join([self.headline(), *table, *(f"Note: {note}" for note in self.notes())])

    def _repr_html_(self) -> str:
        table = "".join(
            f'<tr><th style="text-align:left">{html.escape(label)}</th>'
            f'<td style="text-align:left">{html.escape(text)}</td></tr>'
            for label, text in self.rows()
        )
        notes = "".join(f"<p><b>Note:</b> {html.escape(note)}</p>" for note in self.notes())
        return f"<p>{html.escape(self.headline())}</p><table>{table}</table>{notes}"


def decimals(fidelity: float) -> int:
    """Six, or as many as tell a fidelity from one."""
    return max(6, 1 - math.floor(math.log10(1 - fidelity))) if 1 - fidelity > 1e-9 else 6


def fidelity_text(fidelity: float) -> str:
    return f"{fidelity:.{decimals(fidelity)}f}"


def rounded_up(bound: float, digits: int) -> str:
    """An upper bound that is still one when printed, but for floating-point noise."""
    return f"{math.ceil((bound - 1e-11) * 10**digits) / 10**digits:.{digits}f}"


def plus_minus(value: float, error: float) -> str:
    """A value and its error, to the error's second significant digit."""
    digits = 1 - math.floor(math.log10(error)) if 1e-12 < error < math.inf else 6
    digits = min(max(digits, 0), 12)
    return f"{value:z.{digits}f} +- {error:.{digits}f}"
