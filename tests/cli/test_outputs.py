"""What commands write, what they leave alone, and what `show` tells of a saved file."""

import io
import json
import os
import shutil
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import ketmix as km
from ketmix.cli import compress, main, output
from ketmix.core import origin
from ketmix.plot.canvas import SUFFIXES

SAVED = Path(__file__).parents[1] / "saved"
COMPRESS = "compress haar:2 -k 1 "
posix = pytest.mark.skipif(os.name != "posix", reason="needs modes, links and pipes")


@pytest.fixture
def ketmix(tmp_path, monkeypatch, capsys):
    """Runs a command, checks its status and returns its output, or its errors if it failed."""
    monkeypatch.chdir(tmp_path)

    def run(line, status=0):
        with pytest.raises(SystemExit) as stop:
            main(line.split())
        out, err = capsys.readouterr()
        assert stop.value.code == status, err
        return err if status else json.loads(out) if "--json" in line else out

    return run


@pytest.mark.parametrize(
    ("line", "name"),
    [
        (COMPRESS + "--out r.npz", "r.npz"),
        (COMPRESS + "--report r.html", "r.html"),
        ("narrowest haar:2 -k 1 --out r", "r"),
        ("certify haar:2 -k 1 --out r.npz", "r.npz"),
        ("estimate z.json --prior haar --out r.npz", "r.npz"),
        ("simulate -N 1 --experiments 2 --out r.npz", "r.npz"),
        ("export saved.npz", "saved.decoder.qasm"),
        ("sweep plan.toml --out . --workers 1", "results.csv"),
        *((f"show saved.npz --plot r{suffix}", f"r{suffix}") for suffix in SUFFIXES),
    ],
)
def test_a_command_replaces_its_own_output_and_no_other(ketmix, line, name):
    km.save(km.compress(km.sources.haar(2), 1, rng=0), "saved.npz")
    Path("z.json").write_text('{"Z": {"0": 3, "1": 1}}')
    Path("plan.toml").write_text('task = "compress"\nstates = "haar:2"\nk = 1')
    Path(name).write_text("my notes on ketmix 0.1")
    before = set(Path().iterdir())
    assert "--force" in ketmix(line, 1)
    assert (Path(name).read_text(), set(Path().iterdir())) == ("my notes on ketmix 0.1", before)
    ketmix(line + " --force")
    assert b"my notes" not in Path(name).read_bytes()
    ketmix(line)


def test_files_of_the_same_format_are_still_the_users(ketmix, monkeypatch):
    from matplotlib.figure import Figure

    monkeypatch.setattr(compress.Compress, "run", None)  # so a refusal must come first
    np.savez("arrays.npz", states=np.eye(2), manifest="a list of samples")
    km.save(km.Counts.from_pauli({"Z": [3, 1]}), "counts.npz")
    for name in "arrays.npz", "counts.npz":
        assert "--force" in ketmix(COMPRESS + f"--out {name}", 1)
    for suffix in SUFFIXES:
        Figure().savefig(f"mine{suffix}")
        assert "--force" in ketmix(COMPRESS + f"--plot mine{suffix}", 1)
    Path("paper.pdf").write_bytes(b"%PDF-1.5\n/PTEX.InfoDict << /Creator (ketmix 0.1.0) >>")
    assert "--force" in ketmix(COMPRESS + "--plot paper.pdf", 1)


def test_a_result_of_format_1_and_an_empty_file_are_replaced(ketmix):
    shutil.copy(SAVED / "format-1-studies.npz", "r.npz")
    Path("r.html").touch()
    ketmix(COMPRESS + "--out r.npz --report r.html")


@pytest.mark.parametrize("option", ["--out a.csv", "--out a.MAT", "--out a.npy", "--report a.npz"])
def test_a_suffix_that_promises_another_format_is_refused(ketmix, option, monkeypatch):
    result = km.compress(km.sources.haar(2), 1, rng=0)
    monkeypatch.setattr(compress.Compress, "run", None)
    assert "another format" in ketmix(COMPRESS + option + " --force", 1)
    with pytest.raises(ValueError, match="another format"):
        (km.save if "--out" in option else km.report)(result, option.split()[1])
    assert not list(Path().iterdir())
    km.save(result, "eps0.5")


def test_force_never_replaces_an_input(ketmix):
    np.savez("states.npz", states=np.eye(4))
    assert "is an input" in ketmix("compress states.npz -k 1 --out states.npz --force", 1)


def test_a_file_that_appears_during_the_work_is_left_alone(ketmix, monkeypatch):
    run = compress.Compress.run
    monkeypatch.setattr(
        compress.Compress, "run", lambda *given: Path("r.npz").write_text("mine") and run(*given)
    )
    assert "r.npz was not written" in ketmix(COMPRESS + "--out r.npz", 1)
    assert Path("r.npz").read_text() == "mine"


@pytest.mark.parametrize(
    ("module", "broken", "missing"),
    [
        (output, "save", "r.npz"),
        (output, "show", ""),
        (output, "save_image", "r.png"),
        (compress, "compression_plots", "r.png"),
        (output, "write_page", "r.html"),
    ],
)
def test_one_failed_output_stops_no_other(ketmix, monkeypatch, module, broken, missing):
    def full(*arguments, **options):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(module, broken, full)
    assert "No space" in ketmix(COMPRESS + "--out r.npz --plot r.png --report r.html", 1)
    assert {path.name for path in Path().iterdir()} == {"r.npz", "r.png", "r.html"} - {missing}


@posix
def test_modes_and_links_survive(ketmix):
    for name in "r.npz", "r.png", "r.html":
        Path(f"real-{name}").touch(0o640)
        Path(name).symlink_to(f"real-{name}")
    ketmix(COMPRESS + "--out r.npz --plot r.png --report r.html")
    for name in "r.npz", "r.png", "r.html":
        status = Path(f"real-{name}").stat()
        assert Path(name).is_symlink()
        assert status.st_size
        assert stat.S_IMODE(status.st_mode) == 0o640


@posix
def test_a_pipe_is_written_into(ketmix):
    os.mkfifo("pipe")
    with os.fdopen(os.open("pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as pipe:
        ketmix(COMPRESS + "--out pipe")
        Path("r.npz").write_bytes(pipe.read())
        ketmix("export r.npz --out pipe")
        assert pipe.read().count(b"OPENQASM") == 2
    assert Path("pipe").is_fifo()
    assert km.load("r.npz").fidelity == pytest.approx(0.4)


@posix
def test_redirected_standard_output_is_added_to(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    line = [sys.executable, "-m", "ketmix", "show", SAVED / "format-1-certificate.npz"]
    with log.open("a") as file:
        run = subprocess.run(
            [*line, "--report", "/dev/fd/1"], stdout=file, stderr=subprocess.PIPE, check=True
        )
    assert log.read_text().startswith("earlier\n<!doctype html>")
    assert run.stderr.startswith(b"No encoder")


def test_show_gives_the_seed_and_what_was_reported(ketmix, monkeypatch):
    Path("z.json").write_text('{"X": {"0": 9}, "Y": {"0": 5, "1": 4}, "Z": {"0": 3, "1": 6}}')
    np.save("t.npy", [0.6, 0.8])
    then = ketmix("estimate z.json --target t.npy --level 0.8 --out p.npz --json")
    assert "has changed" not in ketmix("show p.npz")
    monkeypatch.setitem(origin.METHODS, "estimate", then_version := 99)
    monkeypatch.setattr(km.Estimate, "interval", lambda self, level: (0.0, 1.0))
    now = ketmix("show p.npz --json")
    assert (now["seed"], now["purity"]["interval"]) == (then["seed"], [0, 1])
    assert now["method_version"] != then_version
    assert now["reported"]["fidelity"] == then["fidelity"]
    assert "has changed" in (text := ketmix("show p.npz"))
    assert "The fidelity with the target is" in text
    stored = ketmix("show p.npz --reported --json")
    assert {name: stored[name] for name in then} == then
    assert stored["inputs"]["target"] == "t.npy"
    assert "takes no" in ketmix("show p.npz --reported --level 0.5", 1)


def test_show_says_what_format_1_did_not_store(ketmix):
    shutil.copy(SAVED / "format-1-compression.npz", "r.npz")
    assert ketmix("show r.npz").count("not stored") == 3
    assert ketmix("show r.npz --json")["seed"] is None
    assert "not stored" in ketmix("show r.npz --reported", 1)


def test_a_character_that_the_terminal_lacks_is_escaped(ketmix, monkeypatch):
    np.save("\N{GREEK SMALL LETTER PSI}.npy", np.eye(2)[None])
    terminal = io.TextIOWrapper(io.BytesIO(), "ascii")
    monkeypatch.setattr(sys, "stdout", terminal)
    ketmix("simulate -N 1 --experiments 2 -m \N{GREEK SMALL LETTER PSI}.npy")
    assert rb"\u03c8.npy" in terminal.buffer.getvalue()
