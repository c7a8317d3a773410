"""Built-in sources: exact distributions, random ensembles and encoded data."""

from ketmix.sources.exact import haar, mixture, near_reference, phase
from ketmix.sources.imaging import images, mnist
from ketmix.sources.physical import ghz, ising, w_state
from ketmix.sources.random import random_states

__all__ = [
    "ghz",
    "haar",
    "images",
    "ising",
    "mixture",
    "mnist",
    "near_reference",
    "phase",
    "random_states",
    "w_state",
]
