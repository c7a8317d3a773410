"""Figures 1 to 4 and 6 to 9 of the estimation paper, and its open question about designs."""

import itertools
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from ketmix.core import metrics
from ketmix.jobs.tasks import PRIOR_STATES, Simulate, Task
from ketmix.measurements.pretty_good import pretty_good_measurement
from ketmix.papers.exhibit import Exhibit, Finished, Protocol, Rows
from ketmix.planning import limits
from ketmix.planning.study import OFTEN_IDENTIFIED
from ketmix.plot.canvas import Plot, canvas
from ketmix.plot.studies import LEMMA_1, LEMMA_2, MARKERS, draw_studies
from ketmix.sources.random import random_states

PRIORS = ("haar", "hilbert-schmidt", "mixed-rank")
DIMS = (2, 4, 8, 16)
SHOTS = (1, 10, 100)
QUICK, FULL = (320, 1.0), (1000, 1.0)
"""The experiments, and the share of the estimation paper's prior sizes."""
FIGURE_4_STATES, FIGURE_6_STATES = 10_000, 1000
"""The sizes of the priors behind those two Figures."""
DESIGNS = ("pauli-group", "2-design", "clifford", "haar")


def _tasks(
    priors: Sequence[str],
    dims: Sequence[int],
    measurements: Sequence[str],
    shots: Sequence[int],
    size: int | None,
    protocol: Protocol,
) -> dict[Any, Task]:
    """The slowest come first, so that no worker is left with one at the end.

    Without a `size` the priors are continuous, and their slower experiments are a tenth as many.
    """
    experiments, share = FULL if protocol.full else QUICK
    shared: dict[str, Any] = {
        "size": size and round(size * share),
        "experiments": experiments if size else max(experiments // 10, 2),
        "seed": protocol.seed,
        "device": protocol.device,
    }
    return {
        (prior, d, measurement, n): Simulate(
            prior=prior, dim=d, measurement=measurement, shots=n, **shared
        )
        for prior, d, measurement, n in itertools.product(
            priors, dims[::-1], measurements, shots[::-1]
        )
    }


def _rows(finished: Finished) -> Rows:
    return [
        {
            "prior": prior,
            "dim": d,
            "measurement": measurement,
            "shots": n,
            "fidelity": study.mean,
            "stderr": study.stderr,
            "spread": float(study.values.std(ddof=1)),
            "identified": study.identified,
        }
        for (prior, d, measurement, n), (study, _) in sorted(finished.items())
    ]


def _against_dimension(prior: str, finished: Finished, protocol: Protocol) -> tuple[Rows, Plot]:
    plot, (panel,) = canvas(width=7.6, height=4.4)
    rows, every = _rows(finished), range(DIMS[0], DIMS[-1] + 1)
    for index, n in enumerate(SHOTS):
        means, spreads = (
            [row[name] for row in rows if row["shots"] == n] for name in ("fidelity", "spread")
        )
        panel.errorbar(
            DIMS,
            means,
            spreads,
            color=f"C{index}",
            marker=MARKERS[index],
            capsize=3,
            label=f"N = {n}",
        )
        if prior == "haar":
            for limit, style, name in (
                (limits.collective_limit, "--", "collective limit"),
                (limits.lemma_1, ":", LEMMA_1),
            ):
                panel.plot(
                    every,
                    [limit(d, n) for d in every],
                    f"C{index}{style}",
                    linewidth=1,
                    label=name * (index == 0),
                )
    if prior == "haar":
        panel.plot(
            DIMS, [limits.lemma_2(d) for d in DIMS], "k+", markersize=11, zorder=3, label=LEMMA_2
        )
        for row in rows:
            row |= {
                name: getattr(limits, name)(row["dim"], row["shots"])
                for name in ("lemma_1", "collective_limit")
            }
    singled = [
        (row["dim"], row["fidelity"]) for row in rows if row["identified"] > OFTEN_IDENTIFIED
    ]
    if singled:
        panel.plot(
            *np.transpose(singled),
            "ro",
            fillstyle="none",
            markersize=14,
            label="raised by the\nfinite prior",
        )
    panel.set(
        xticks=DIMS,
        xlabel="dimension d",
        ylabel="average fidelity, with its spread over experiments",
        title=f"{prior} prior of {PRIOR_STATES:,} states",
    )
    plot.legend(loc="outside right center")
    return rows, plot


def _against_copies(finished: Finished, protocol: Protocol) -> tuple[Rows, Plot]:
    priors, dims = (sorted({label[i] for label in finished}) for i in (0, 1))
    plot, panels = canvas(len(priors), len(dims), *((4.2, 3.4) if len(dims) > 1 else (6.4, 4.2)))
    for panel, case in zip(panels, itertools.product(priors, dims), strict=True):
        draw_studies(panel, [study for label, (study, _) in finished.items() if label[:2] == case])
        panel.set_title("{} prior, d = {}".format(*case))
    panels[0].legend()
    return _rows(finished), plot


def _pretty_good(finished: Finished, protocol: Protocol) -> tuple[Rows, Plot]:
    """Each of a prior's states is measured once, and estimated both ways from the outcome."""
    rng, rows = np.random.default_rng(protocol.seed), []
    plot, panels = canvas(2, 2)
    for panel, d in zip(panels, DIMS, strict=True):
        prior = random_states("hilbert-schmidt", d, FIGURE_6_STATES, rng)
        measurement = pretty_good_measurement(prior)
        outcomes = [
            rng.choice(len(prior), p=measurement.probabilities(state)) for state in prior.states
        ]
        naive, bayes = (
            metrics.fidelities(prior.states, guesses[outcomes])
            for guesses in (prior.states, measurement.bayes_estimates())
        )
        rows += [
            {"dim": d, "naive": x, "bayes": y}
            for x, y in zip(naive.tolist(), bayes.tolist(), strict=True)
        ]
        panel.plot(naive, bayes, ".", markersize=3)
        panel.axline((naive.mean(),) * 2, slope=1, color="black", linestyle="--", linewidth=1)
        panel.set(
            xlabel="fidelity of the outcome's own state",
            ylabel="fidelity of the Bayes estimate",
            title=f"d = {d}: means {naive.mean():.3f} and {bayes.mean():.3f}",
        )
    return rows, plot


def _histograms(finished: Finished, protocol: Protocol) -> tuple[Rows, Plot]:
    plot, panels = canvas(2, 2)
    rows: Rows = []
    for panel, ((prior, d, _, n), (study, _)) in zip(panels, sorted(finished.items()), strict=True):
        risks = 1 - study.values
        panel.hist(risks, 30, range=(risks.min(), risks.max() + 1e-4))
        panel.locator_params("x", nbins=5)
        panel.set(
            xlabel="average risk, 1 - fidelity",
            ylabel="experiments",
            title=f"{prior}, d = {d}, N = {n}",
        )
        rows += [{"prior": prior, "dim": d, "shots": n, "risk": risk} for risk in risks.tolist()]
    return rows, plot


def _haar_bases(prior: str, shots: Sequence[int]) -> Any:
    return partial(_tasks, [prior], DIMS, ["haar"], shots, PRIOR_STATES)


EXHIBITS = {
    **{
        f"estimation-{number}": Exhibit(
            _haar_bases(prior, SHOTS), partial(_against_dimension, prior)
        )
        for number, prior in enumerate(PRIORS, 1)
    },
    "estimation-4": Exhibit(
        partial(
            _tasks, ["hilbert-schmidt"], [2], DESIGNS, [1, 2, 5, 10, 20, 50, 100], FIGURE_4_STATES
        ),
        _against_copies,
    ),
    "estimation-6": Exhibit(lambda protocol: {}, _pretty_good),
    **{
        f"estimation-{number}": Exhibit(_haar_bases(prior, [100]), _histograms)
        for number, prior in enumerate(PRIORS, 7)
    },
    "estimation-designs": Exhibit(
        partial(_tasks, PRIORS[:2], DIMS[1:], ("local-pauli", *DESIGNS[1:]), [1, 10, 100], None),
        _against_copies,
    ),
}
