import base64
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import reference as ref
from qiskit import qasm3

import ketmix as km
from ketmix.cli import main
from ketmix.tomography.sampling import sampler

PNG = b"\x89PNG"


@pytest.fixture
def ketmix(tmp_path, monkeypatch, capsys, rng):
    """Runs a command beside states.npy and test.npy, checks its status and returns its output."""
    monkeypatch.chdir(tmp_path)
    kets = ref.kets(rng, 30, 8, 1.5)
    np.save("states.npy", kets[:20])
    np.save("test.npy", kets[20:])

    def run(line, *more, status=0):
        with pytest.raises(SystemExit) as stop:
            main([*line.split(), *map(str, more)])
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status in (1, 2) else json.loads(out) if "--json" in line else out

    return run


def test_compress_save_show_and_export(ketmix):
    figures = ketmix("compress states.npy -k 1 --test test.npy --json --out r.npz --plot k.png")
    result = km.load("r.npz")
    for key, name in ("fidelity", "states.npy"), ("test_fidelity", "test.npy"):
        assert figures[key] == pytest.approx(
            ref.round_trip(np.load(name), result.encoder.kraus, result.decoder.kraus).mean()
        )
    assert figures["upper_bound"] > figures["fidelity"]
    assert Path("k.png").read_bytes().startswith(PNG)
    assert (
        ketmix("compress states.npy -k 1 --json --seed", figures["seed"])["fidelity"]
        == figures["fidelity"]
    )
    assert f"{figures['fidelity']:.6f}" in ketmix("show r.npz")
    exported = ketmix("export r.npz --json")
    assert exported["fidelity"] == pytest.approx(figures["fidelity"], abs=1e-7)
    assert qasm3.load("r.encoder.qasm").count_ops()["cx"] == exported["encoder"]["cnots"]
    ketmix("export r.npz --max-cnots 2 --coupling 0-1,1-2 --effort 0.05 --out short --plot c.svg")
    assert qasm3.load("short.decoder.qasm").count_ops()["cx"] <= 2
    assert "CNOTs" in Path("c.svg").read_text()


def test_built_in_sources_and_training(ketmix):
    assert ketmix("compress haar:3 -k 2 --json")["fidelity"] == pytest.approx(1 / 3)
    assert ketmix("compress phase:2 -k 1 --architecture isometric --json")[
        "fidelity"
    ] == pytest.approx(0.748054416)
    assert ketmix("compress ising:4,0.2,2,9 -k 1 --json")["held_out"]["states"] == 9
    assert "finished its epochs" in ketmix(
        "compress near-reference:2,0.1 -k 1 --method training --epochs 3 --report t.html"
    )


@pytest.mark.parametrize(
    ("name", "k", "peer"),
    [("digits", 3, 0.040), ("h2", 1, 2e-13), ("ising", 4, 7e-4), ("ising", 2, 6.6e-3)],
)
def test_held_out_fidelity_beats_the_peers(ketmix, data, name, k, peer):
    train, test = (data / f"states/{name}-{part}.npy" for part in ("train", "test"))
    assert (
        1 - ketmix(f"compress -k {k} --json --seed 0", train, "--test", test)["test_fidelity"]
        < peer
    )


def test_narrowest_and_certify(ketmix):
    figures = ketmix("narrowest phase:2 -k 1 --prove --json --plot grid.png")
    assert (figures["encoder_ancillas"], figures["decoder_ancillas"], figures["proved"]) == (
        0,
        2,
        True,
    )
    assert ketmix("narrowest haar:3 --fidelity 0.3 --json")["k"] == 2
    ketmix("certify haar:2 -k 1 --out bound.npz")
    assert ketmix("show bound.npz --json")["upper_bound"] == pytest.approx(0.4)


def test_estimate(ketmix):
    figures = ketmix("estimate example --target GHZ --json --seed 0 --out p.npz --plot rho.pdf")
    assert abs(figures["fidelity"]["mean"] - 0.95625) < 3 * figures["fidelity"]["std"] < 0.02
    np.savetxt("ghz.csv", km.sources.ghz(3).real)
    assert ketmix("show p.npz --target ghz.csv --json")["fidelity"]["mean"] == pytest.approx(
        figures["fidelity"]["mean"]
    )
    assert "simulated" in ketmix("estimate example")
    Path("z.csv").write_text("basis,0,1\nZ,8000,2000\nX,4500,5500\nY,4500,5500")
    Path("confusion.csv").write_text("0.8,0.1\n0.2,0.9")
    assert (
        ketmix("estimate z.csv --readout-error confusion.csv --json --seed 0")["state"]["real"][0][
            0
        ]
        > 0.98
    )
    Path("tallies.csv").write_text("80,10\n20,90")
    assert ketmix("estimate z.csv --readout-calibration tallies.csv --json")["purity"]["std"] > 0.05


def test_an_unconverged_estimate_fails_the_command(ketmix, monkeypatch):
    monkeypatch.setattr(sampler, "MAX_GRADIENTS", 1)
    monkeypatch.setattr(sampler, "R_HAT", 0.5)
    assert ketmix("estimate example --prior bures", status=3).startswith("NOT CONVERGED")


def test_simulate(ketmix):
    np.save("z.npy", np.eye(3)[None])
    figures = ketmix(
        "simulate -d 3 -m mub -m z.npy -N 1,8 --experiments 32 --json --seed 0 -o s.npz "
        "--plot s.png"
    )
    one, many, _, blind = (study["fidelity"] for study in figures["studies"])
    assert one == pytest.approx(6 / 16, abs=1e-3)
    # One fixed basis tells at most the populations p, and the mean of sum p^2 is 2 / (d + 1).
    assert one + 0.05 < blind < 0.55 < many
    assert "mub, which beats z.npy" in ketmix("show s.npz")


@pytest.mark.parametrize("line", ["compress -k 1", "estimate", "simulate -N 1 --experiments 4 -m"])
def test_reports_are_whole_and_keep_text_as_text(ketmix, line):
    name = (
        "_a&b $x^$ 'é'"
        + "<b>" * (sys.platform != "win32")
        + (".csv" if line == "estimate" else ".npy")
    )
    if line == "estimate":
        Path(name).write_text("H,90\nV,10\nD,50\nA,50")
    else:
        np.save(name, np.eye(4) if "compress" in line else np.eye(2)[None])
    ketmix(line, name, "--report", "page.html", "--seed", 4321)
    page = Path("page.html").read_text("utf-8")
    assert "_a&amp;b $x^$ &#39;é&#39;" in page
    assert not re.search("<b>|<script|https?:", page)
    assert "<td>4321</td>" in page
    assert km.__version__ in page
    assert base64.b64decode(re.findall('src="data:image/png;base64,([^"]*)"', page)[0]).startswith(
        PNG
    )


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("compress missing.npy -k 1", "no such file"),
        ("compress states.npy -k 3", "less than n"),
        ("compress haar:25 -k 1", "GB"),
        ("compress states.npy -k 1 --out ./states.npy", "is an input"),
        ("compress states.npy -k 1 --out nowhere/r.npz", "cannot be written"),
        ("compress states.npy -k 1 --plot k.docx", "png"),
        ("compress states.npy -k 1 --test haar:2", "dimension"),
        ("compress states.npy -k 1 --device cuda:99", "device"),
        ("estimate states.npy", "shadow"),
        ("estimate example --target phi+", "dimension"),
        ("estimate example --level 90", "level"),
        ("export states.npy", "not a result"),
        ("simulate -d 6 -m haar,mub", "prime power"),
        ("simulate -N 1,000", "whole numbers"),
        ("narrowest haar:2", "give -k"),
        ("reproduce figure-1", "compression-2"),
    ],
)
def test_bad_input_is_one_message(ketmix, line, cause):
    message = ketmix(line, status=1)
    assert cause in message
    assert message.count("\n") == 1
    assert np.load("states.npy").shape == (20, 8)


def test_reports_and_notebook_views_from_python(tmp_path):
    study = replace(km.average_fidelity("haar", dim=2, shots=1, experiments=4), measurement="<i>")
    assert "&lt;i&gt;" in study._repr_html_()
    assert km.plot.fidelity_against_copies([study])._repr_png_().startswith(PNG)
    km.report(study, tmp_path / "page.html", inputs={"<u>": "<i>"})
    page = (tmp_path / "page.html").read_text("utf-8")
    assert study.headline() in page
    assert not re.search("<[iu]>", page)


def test_starting_up_imports_nothing_heavy():
    code = "import sys, ketmix.cli; print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, check=True
    ).stdout.split()
    assert "ketmix.cli" in loaded
    assert not {"scipy", "matplotlib", "qiskit", "torch", "distributed", "jinja2"} & set(loaded)
