"""A matrix with its errors, as text for a paper."""

import numpy as np

from ketmix.core.printing import plus_minus

CSV_HEADER = "row,column,real,imaginary,real error,imaginary error"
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


def latex(mean: np.ndarray, std: np.ndarray, names: list[str]) -> str:
    """The real and the imaginary part, as two displayed arrays that need no package."""
    lines = [LATEX_MARK]
    for name, part in ("Re", np.real), ("Im", np.imag):
        lines += [
            rf"\[ \mathrm{{{name}}}\,\rho = \begin{{array}}{{c|{'r' * len(names)}}}",
            " & ".join(["", *(rf"|\mathrm{{{label}}}\rangle" for label in names)]) + r" \\ \hline",
        ]
        for label, values, errors in zip(names, part(mean), part(std), strict=True):
            cells = map(_concise, values, errors)
            lines.append(" & ".join([rf"\langle\mathrm{{{label}}}|", *cells]) + r" \\")
        lines.append(r"\end{array} \]")
    return "\n".join([*lines, ""])
