"""Two workers against one on a sweep, and the estimation paper's Figures 1 to 3 at full size."""

import tempfile
from pathlib import Path

import numpy as np
from common import decaying_kets, ketmix

PLAN = f'task = "compress"\nstates = "states.npy"\nk = [1, 2, 3]\nseed = {list(range(130))}\n'

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "states.npy"), decaying_kets(np.random.default_rng(0), 500, 5, 0.7))
        Path(folder, "plan.toml").write_text(PLAN)
        one, two = (
            ketmix("sweep", "plan.toml", "--out", w, "--workers", w, folder=folder)[0]
            for w in (1, 2)
        )
        print(f"one worker {one:.1f} s, two {two:.1f} s, ratio {one / two:.2f}", flush=True)
        names = [f"estimation-{number}" for number in (1, 2, 3)]
        seconds, peak, _ = ketmix("reproduce", *names, "--full", "--workers", 2, folder=folder)
        print(f"Figures 1 to 3 in full: {seconds:.0f} s, {peak:.2f} GB")
