"""Settings and outcomes as people write them in a cell."""

import re


def letters(cell: str) -> str:
    return re.sub(r"[\s|<>⟨⟩'\"⊗,]", "", cell).upper()


def is_label(cell: str) -> bool:
    """Whether this names Pauli bases or polarisations."""
    return bool(re.fullmatch("[XYZI]+|[HVDARL]+", letters(cell)))


def symbols(cell: str) -> str:
    """An outcome without its brackets, or what protects it from spreadsheets."""
    if cell.isdecimal():
        return cell
    plain = re.sub(r"[.,]0+$" if "-" not in cell else "$^", "", cell.lower())
    plain = re.sub(r"[\s|>⟩'\"=()\[\],]|^0b", "", plain)
    return plain.replace("\N{MINUS SIGN}", "-")


def bit_strings(cells: list[str]) -> tuple[list[str], str]:
    """Outcomes as digits, perhaps without leading zeros, and the notation that they were in.

    The notation is judged from them all: beside -1, a 1 is the eigenvalue +1.
    """
    found = list(map(symbols, cells))
    if any(re.fullmatch(r"([+-]1?|1)+", s) and re.search("[+-]", s) for s in found):
        signs = [re.sub(r"([+-])1", r"\1", s).replace("1", "+") for s in found]
        table = str.maketrans("+-0", "01?")
        return [s.translate(table) for s in signs], "signs"
    for ports in "hv", "tr":
        if all(s and not s.strip(ports) for s in found):
            return [s.translate(str.maketrans(ports, "01")) for s in found], "ports"
    if any(s.startswith("0x") for s in found):
        hexadecimal = re.compile("0x[0-9a-f]+")
        return [f"{int(s, 16):b}" if hexadecimal.fullmatch(s) else "?" for s in found], "hex"
    return found, "digits"


def index_order(names: list[str]) -> list[int] | None:
    """The index that each name spells, if together they spell each once.

    That may be in bits, in hexadecimal, or by counting from zero or one.
    """
    found, notation = bit_strings(names)
    if notation == "ports" or not all(s.isdecimal() and s.isascii() and len(s) < 40 for s in found):
        return None
    for base, first in (2, 0), (10, 0), (10, 1):
        if base == 10 or set("".join(found)) <= set("01"):
            indices = [int(s, base) - first for s in found]
            if sorted(indices) == list(range(len(names))):
                return indices
    return None
