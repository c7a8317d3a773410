"""Numbers as people write them. Nothing is ever evaluated."""

import math
import re
from collections.abc import Iterable

_PLAIN = str.maketrans(
    {"\N{MINUS SIGN}": "-", "\N{EN DASH}": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", ",": "."}
)


def complex_number(text: str) -> complex:
    """From 0.5+0.5j, 0.5 - 0.5i, i0.5, 0.5*I, 0,5, 1/2 and the like."""
    if text[-1:] == ")" and text[-2:] != "j)" and re.fullmatch(r"\(\s*[\d.,]+\s*\)", text):
        raise ValueError(
            f"{text!r} is ambiguous: brackets mean a negative number in a spreadsheet, and nothing "
            "elsewhere. Write it with or without a minus sign"
        )
    try:
        return complex(text)
    except ValueError:
        pass
    if fraction := re.fullmatch(r"([+-]?\d{1,9}) ?/ ?([1-9]\d{0,8})", text):
        return complex(int(fraction[1]) / int(fraction[2]))
    if pair := re.fullmatch(r"\(\s*([^,]*\.[^,]*),([^,]*)\)", text):
        return complex(complex_number(pair[1]).real, complex_number(pair[2]).real)
    plain = text.translate(_PLAIN).lower().strip("[]() '").replace("*^", "e")
    plain = re.sub(r"\s*([+*-])\s*", r"\1", plain).replace("+-", "-")
    plain = re.sub(r"(?<![\d.])[ij]\*? ?([\d.]+(e[+-]?\d+)?)", r"\1j", plain)
    try:
        return complex(re.sub(r"[* ]?(im|i|j)$", "j", plain))
    except ValueError:
        cause = (
            "a cell is empty or missing, as in ragged rows"
            if not text
            else f"{text[:40]!r} is not a number"
        )
        raise ValueError(cause) from None


def is_number(text: str) -> bool:
    try:
        complex_number(text)
    except ValueError:
        return False
    return True


def is_numeric(text: str) -> bool:
    """Whether this is meant as a number, though it may have a unit, be a formula or be damaged."""
    text = text.lower()
    if re.fullmatch(r"[ij]\d+", text):
        return False  # A heading, as in I0,Q0.
    if re.fullmatch(r"[+-]?(nan|inf)", text) or (re.search(r"\d", text) and is_number(text)):
        return True
    start = re.match(r"[-+\N{MINUS SIGN}(\[ '=~<>.,]*(\d|√|sqrt|exp\()", text)
    wordy = re.search(
        "[a-z]{3}|^1/[a-z]+$", re.sub(r"sqrt\(|exp\(|sec|min|cps|hz|deg|rad", "(", text)
    )
    return bool(start and not wordy)


def amount(name: str, text: str) -> float:
    """A finite real number of at least zero."""
    value = complex_number(text)
    if value.imag or not 0 <= value.real < math.inf:
        kind = "negative" if value.real < 0 else "not a finite real number"
        raise ValueError(f"the {name} {text!r} is {kind}; it must be 0 or more")
    return value.real


class Marks:
    """Whether points and commas in some `cells` mark decimals or thousands."""

    def __init__(self, cells: Iterable[str], point_is_decimal: bool) -> None:
        self._decimal, self._grouping = set("." * point_is_decimal), set()
        for cell in cells:
            if not cell.isdigit():
                marks = re.findall("[.,]", cell)
                self._grouping.update(marks[:-1])
                if (
                    marks
                    and marks.count(marks[-1]) == 1
                    and not re.fullmatch(r"[1-9]\d{0,2}[.,]\d{3}", cell)
                ):
                    self._decimal.add(marks[-1])

    def amount(self, name: str, text: str) -> float:
        if text.isascii() and text.isdigit() and len(text) < 300:
            return float(text)
        if grouped := re.fullmatch(
            r"[1-9]\d{0,2}([\s.,'\u2019])\d{3}(\1\d{3})*((?!\1)[.,]\d+)?", text
        ):
            mark = grouped[1]
            if mark not in ".," or mark in self._grouping:
                text = text.replace(mark, "")
            elif mark not in self._decimal:
                raise ValueError(
                    f"the {name} {text!r} is ambiguous: {mark!r} may mark thousands or decimals. "
                    "Save it without thousands separators, or with more than three decimals"
                )
        return amount(name, text)
