"""A matrix with its errors, as text for a paper."""

import numpy as np

from ketmix.core.printing import plus_minus

CSV_HEADER = "row,column,real,imaginary,real error,imaginary error"
TRANSFER_HEADER = "output,input,transfer matrix,error"
LATEX_MARK = "% A matrix from ketmix. In brackets is the standard error of the last digits."


def csv(mean: np.ndarray, std: np.ndarray, names: list[str]) -> str:
    """A line for each element. The brackets keep a spreadsheet from taking 01 as a number."""
    lines = [
        f'"<{names[i]}|","|{names[j]}>",{x.real:z.9f},{x.imag:z.9f},{e.real:.3g},{e.imag:.3g}'
        for (i, j), x in np.ndenumerate(mean)
        for e in [std[i, j]]
    ]
    return "\n".join([CSV_HEADER, *lines, ""])


def _concise(value: float, error: float) -> str:
    if error == 0:
        return f"{value:z.6f}".rstrip("0").rstrip(".")
    shown, _, spread = plus_minus(value, error).split()
    return f"{float(shown):z.{len(shown.partition('.')[2])}f}({int(spread.replace('.', ''))})"


def _array(
    name: str, mean: np.ndarray, std: np.ndarray, rows: list[str], columns: list[str]
) -> str:
    """A displayed array that needs no package."""
    lines = [
        rf"\[ {name} = \begin{{array}}{{c|{'r' * len(columns)}}}",
        " & ".join(["", *columns]) + r" \\ \hline",
    ]
    for label, values, errors in zip(rows, mean, std, strict=True):
        lines.append(" & ".join([label, *map(_concise, values, errors, strict=True)]) + r" \\")
    return "\n".join([*lines, r"\end{array} \]", ""])


def latex(mean: np.ndarray, std: np.ndarray, names: list[str]) -> str:
    bras = [rf"\langle\mathrm{{{name}}}|" for name in names]
    kets = [rf"|\mathrm{{{name}}}\rangle" for name in names]
    real = _array(r"\mathrm{Re}\,\rho", mean.real, std.real, bras, kets)
    return f"{LATEX_MARK}\n{real}" + _array(r"\mathrm{Im}\,\rho", mean.imag, std.imag, bras, kets)


def transfer_csv(mean: np.ndarray, std: np.ndarray, rows: list[str], columns: list[str]) -> str:
    lines = [
        f"{rows[i]},{columns[j]},{x:z.9f},{std[i, j]:.3g}" for (i, j), x in np.ndenumerate(mean)
    ]
    return "\n".join([TRANSFER_HEADER, *lines, ""])


def transfer_latex(mean: np.ndarray, std: np.ndarray, rows: list[str], columns: list[str]) -> str:
    return f"{LATEX_MARK}\n" + _array("R", mean, std, rows, columns)
