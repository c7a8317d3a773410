"""Results as plain numbers and text, for JSON and for tables."""

import math
from dataclasses import asdict
from typing import Any

from ketmix.certificates.certificate import Certificate
from ketmix.certificates.narrowest import Narrowest, Smallest
from ketmix.circuits.result import ROLES, Circuits
from ketmix.compression.result import Compression
from ketmix.estimation.interval import Estimate
from ketmix.estimation.posterior import Posterior
from ketmix.estimation.study import Study


def summary(result: Any) -> dict[str, Any]:
    """A result's main figures by name."""
    match result:
        case Compression():
            return _compression(result)
        case Certificate():
            return {**asdict(result.architecture), "upper_bound": result.upper_bound, "method": result.method}
        case Circuits():
            sizes = {
                role: {"qubits": getattr(result, role).num_qubits, "cnots": run.cnots, "depth": run.depth}
                for role, run in zip(ROLES, result.runs, strict=True)
            }
            return {"fidelity": result.fidelity, "optimum": result.optimum, **sizes}
        case Posterior():
            return {
                "prior": result.prior,
                "converged": result.converged,
                "sampler": result.diagnostics and asdict(result.diagnostics),
                "fit": asdict(result.fit),
                "widening": result.widening,
            }
        case Study():
            names = "prior", "dim", "measurement", "shots", "estimator", "converged", "identified"
            return {
                "fidelity": result.mean,
                "stderr": result.stderr if math.isfinite(result.stderr) else None,
                "experiments": len(result.values),
                **{name: getattr(result, name) for name in names},
            }
    raise ValueError(f"a {type(result).__name__} is not a result")


def _compression(result: Compression) -> dict[str, Any]:
    names = "fidelity", "upper_bound", "objective", "isometric_guarantee", "converged", "stop", "small_sample"
    figures = {name: getattr(result, name) for name in names} | asdict(result.architecture)
    figures["held_out"] = result.held_out and asdict(result.held_out)
    if isinstance(result, Narrowest | Smallest):
        achieved = result.grid if isinstance(result, Narrowest) else result.tried
        figures |= {"proved": result.proved, "achieved": achieved.tolist(), "bounds": result.bounds.tolist(), "verdicts": result.verdicts.tolist()}
    return figures


def figures(posterior: Posterior, target: Any = None) -> dict[str, Estimate]:
    """The usual figures of a state."""
    found = {} if target is None else {"fidelity": posterior.fidelity(target)}
    found |= {"purity": posterior.purity(), "entropy": posterior.entropy()}
    if posterior.counts.dims == (2, 2):
        found["concurrence"] = posterior.concurrence()
    if len(posterior.counts.dims) == 2:
        found["negativity"] = posterior.negativity()
    return found


def figure_summary(estimate: Estimate, level: float = 0.9) -> dict[str, Any]:
    return {"mean": estimate.mean, "std": estimate.std, "interval": list(estimate.interval(level)), "level": level}
