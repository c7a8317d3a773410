"""Quantum-Tomography's files, against its own fits and against counts made by its conventions."""

import itertools
import json
import re
from pathlib import Path

import numpy as np
import pytest
import reference as ref
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ketmix as km

FOLDER = Path(__file__).parents[1] / "quantum-tomography"
RHO = ref.density(np.random.default_rng(3), 4)
HALF = 0.5**0.5
LIGHT = {"H": [1, 0], "V": [0, 1], "D": [HALF, HALF], "R": [HALF, 1j * HALF]}
QUBIT = (
    "tomo_input=[[1,0,90,1,0],[1,0,10,0,1],[1,0,50,0.707,0.707],[1,0,50,0.707,-0.707],"
    "[1,0,70,0.707,0.707j],[1,0,30,0.707,-0.707j]]\n"
)
QUBIT_STATE = [[0.9, -0.2j], [0.2j, 0.1]]
ON = "conf['Window']=5\nconf['DoAccidentalCorrection']=1\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="a.txt"):
        (tmp_path / name).write_text(content if isinstance(content, str) else json.dumps(content))
        return km.read_counts(tmp_path / name)

    return read


def gives(counts, rho=RHO):
    return np.allclose(km.maximum_likelihood(counts), rho, atol=1e-4)


def chance(u, v):
    return np.vdot(np.kron(u, v), RHO @ np.kron(u, v)).real.item()


def data(detectors=1, window=0, times=(1,), pump=(1,), intensity=None):
    """Exact counts. Two detectors' singles go by port, and then by photon."""
    rows, intensities = [], []
    singles = [4e5, 3e5, 5e5, 2e5][: 2 * detectors]
    for index, pair in enumerate(itertools.product("HDRV"[: 5 - detectors], repeat=2)):
        a, b = (LIGHT[letter] for letter in pair)
        ports = [[ket, np.conj([-ket[1], ket[0]])][:detectors] for ket in (a, b)]
        time, power = times[index % len(times)], pump[index % len(pump)]
        counts = [
            1e4 * time * power * chance(u, v) + s * t * window * 1e-9 / time
            for u, s in zip(ports[0], singles[0::2], strict=True)
            for v, t in zip(ports[1], singles[1::2], strict=True)
        ]
        rows.append([time, *singles, *counts, *a, *b])
        intensities.append(intensity(time, power) if intensity else power)
    return f"tomo_input=np.array({rows})\nintensity=np.array({intensities})\n"


def document(window=0):
    entries = [
        {"basis": [a, b], "counts": [4e5, 3e5, 1e4 * chance(LIGHT[a], LIGHT[b]) + 120 * window]}
        for a, b in itertools.product(LIGHT, repeat=2)
    ]
    states = {name: list(map(str, ket)) for name, ket in LIGHT.items()}
    return {"n_qubits": 2, "measurement_states": states, "coincidence_window": [5], "data": entries}


@pytest.mark.parametrize(
    "name",
    [
        "one-detector.txt",
        "two-detector.txt",
        "corrected-one-detector.txt",
        "corrected-two-detectors.txt",
        "corrected-three-photons.txt",
        "json-two-detectors.json",
        "json-three-photons.json",
    ],
)
def test_the_peers_own_fits(name):
    """They are stored because Quantum-Tomography 1.2 cannot be installed beside a current NumPy."""
    ours = km.maximum_likelihood(km.read_counts(FOLDER / name))
    theirs = np.loadtxt(FOLDER / f"{Path(name).stem}-fit.csv", complex, delimiter=",")
    assert np.allclose(ours, theirs, atol=2e-3 if name[:3] in ("one", "two") else 2e-4)
    assert not np.allclose(ours, theirs.conj(), atol=0.02)


@pytest.mark.parametrize("detectors", [1, 2])
def test_times_intensities_and_accidentals(read, detectors):
    counts = read(ON + data(detectors, 5, times=(1, 2, 3), pump=(1, 1.1, 1.2, 1.3)))
    assert gives(counts)
    assert {"times", "intensity", "singles", "window"} <= set(counts.reading.used)
    assert "unequal times" in str(counts.reading.conventions)


def test_times_that_the_intensities_include_count_once(read):
    counts = read(data(times=(1, 2, 5), pump=(1, 1.05), intensity=lambda t, p: t * p / 5))
    assert gives(counts)
    assert "taken to include them" in str(counts.reading.conventions)


@pytest.mark.parametrize("word", ["1", "True", "'y'", "'Yes'", "'t'", "yes"])
def test_words_that_turn_the_correction_on(read, word):
    assert gives(read(f"conf['Window']=5\nconf['DoAccidentalCorrection']={word}\n" + data(1, 5)))


@pytest.mark.parametrize("line", ["", *(f"conf.DoAccidentalCorrection={x}" for x in (0, "'no'"))])
def test_the_correction_is_off_unless_turned_on(read, line):
    counts = read(f"conf['Window']=5\n{line}\n" + data())
    assert gives(counts)
    assert {"window", "singles"} <= set(counts.reading.ignored)
    assert "accidentals are not corrected" in str(counts.reading.conventions)


def test_the_default_window_is_a_nanosecond(read):
    counts = read("conf['DoAccidentalCorrection']=1\n" + data(1, 1))
    assert gives(counts)
    assert "1 ns" in str(counts.reading.conventions)


@pytest.mark.parametrize("efficiency", ["0", "[0]", "-1", "[1,1,1,1]"])
def test_efficiencies_that_mean_none(read, efficiency):
    assert gives(read(f"conf['Efficiency']={efficiency}\nconf['Crosstalk']=-1\n" + data(2)))


def test_one_detector_has_no_use_for_efficiencies(read):
    counts = read(QUBIT + "conf['Efficiency']=[0,0.9,1,0.8]")
    assert gives(counts, QUBIT_STATE)
    assert "efficiency" in counts.reading.ignored


@pytest.mark.parametrize("form", ["i0.707", "0.707i", "i*0.707", "i7.07e-1"])
def test_the_web_forms_imaginary_unit(read, form):
    assert gives(read(QUBIT.replace("0.707j", form).replace("\n", ";")), QUBIT_STATE)


def test_a_complex_first_amplitude_is_taken_as_written(read):
    counts = read(QUBIT.replace("0.707,0.707j", "-0.707j,0.707"))
    assert gives(counts, QUBIT_STATE)
    assert "conjugates" in str(counts.reading.conventions)


@pytest.mark.parametrize("conf", ["a_conf.txt", "a_config.txt"])
def test_settings_in_a_file_of_their_own(read, tmp_path, conf):
    (tmp_path / conf).write_text(re.sub(r"conf\['(\w+)'\](.*)", r"conf.\1\2;", ON))
    counts = read(data(2, 5), "a_data.txt")
    assert gives(counts)
    assert conf in counts.reading.used
    assert gives(km.read_counts(tmp_path / conf))


def test_what_is_not_used_is_listed(read):
    counts = read("sample='B'\nconf['Method']=MLE\nconf['Window']=1\n" + ON + data(1, 5))
    assert gives(counts)
    assert set(counts.reading.ignored) == {"sample", "method", "earlier window"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("conf['DoAccidentals']=1\n" + data(), "line 1.*'DoAccidentals' is no setting"),
        (data() + "intensities=[1,2]", "line 3.*'intensities' is no setting"),
        ("conf['DoAccidentalCorrection']='on'\n" + data(), "must be 'yes' or 'no'"),
        ("conf['DoAccidentalCorrection']=1\n" + data(2), r"give conf\['Window'\]"),
        ("conf['Efficiency']=[1,0.9]\n" + data(2), "2 entries; it must have 4"),
        ("conf['Efficiency']=[1,0,1,1]\n" + data(2), "efficiency is zero"),
        ("conf['NQubits']=3\n" + data(), "fit no single layout"),
        (ON + QUBIT, "one photon has no accidental"),
        (ON, "no tomo_input"),
    ],
    ids=lambda value: value[:30],
)
def test_bad_text_names_the_cause(read, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(content)


def test_a_file_is_never_run(read, tmp_path):
    marker = tmp_path / "marker"
    call = f"open({str(marker)!r}, 'w')"
    for code in call, f"intensity={call}", f"intensity=np.array({call})":
        with pytest.raises(ValueError, match="line 3"):
            read(data() + code)
    assert not marker.exists()


@pytest.mark.parametrize("name", ["a_data.toml", "a_conf.toml", "conf.toml"])
def test_json_corrects_accidentals_only_if_its_settings_say_so(read, tmp_path, name):
    assert gives(read(document(), "a_data.json"))
    (tmp_path / name).write_text("do_accidental_correction = true\nmethod = 'MLE'")
    counts = read(document(5), "a_data.json")
    assert gives(counts)
    assert name in counts.reading.used
    assert set(counts.reading.ignored) == {"method"}


def test_json_without_singles(read, tmp_path):
    content = document()
    for entry in content["data"]:
        del entry["counts"][:2]
    assert gives(read(content, "a.json"))
    (tmp_path / "conf.toml").write_text("do_accidental_correction = true")
    with pytest.raises(ValueError, match="singles at the start"):
        read(content, "a.json")


def test_json_lists_what_is_not_used(read):
    content = document() | {"operator": "B", "relative_efficiency": [1, 0.5]}
    content["data"][3]["dark"] = 4
    assert set(read(content, "a.json").reading.ignored) == {
        *("operator", "dark", "relative_efficiency", "coincidence_window", "singles")
    }


@pytest.mark.parametrize(
    ("change", "entries", "cause"),
    [
        ({"integration_time": 2}, slice(1), "entry 2.*no 'integration_time'"),
        ({"relative_intensity": 2}, slice(1, None), "entry 1.*no 'relative_intensity'"),
        ({"counts": [1, 2, 3, 4]}, slice(None), "list of 3"),
        ({"basis": ["H"]}, slice(None), "must name 2 kets"),
    ],
)
def test_bad_json_names_the_cause(read, change, entries, cause):
    content = document()
    for entry in content["data"][entries]:
        entry.update(change)
    with pytest.raises(ValueError, match=cause):
        read(content, "a.json")


@pytest.mark.parametrize("key", ["crosstalk", "relative_efficiency"])
def test_two_detector_json_must_say_which_detectors(read, key):
    with pytest.raises(ValueError, match="detectors_used"):
        read(document() | {"n_detectors_per_qubit": 2, key: (np.eye(4) + 1).tolist()}, "a.json")


JUNK = st.sampled_from(
    [
        '"',
        ",",
        ";",
        "\n",
        "-",
        "nan",
        "1e999",
        "[",
        "]",
        "{}",
        "null",
        "()",
        "j",
        "i",
        ".",
        "0",
        "X",
        "=",
    ]
)


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from([("a.txt", ON + data(2, 5)), ("a.json", json.dumps(document()))]),
    st.lists(st.tuples(st.integers(0, 2000), st.integers(0, 30), JUNK), min_size=1, max_size=2),
)
def test_damaged_files_give_a_result_or_a_clear_error(read, sample, edits):
    name, content = sample
    for start, length, junk in edits:
        content = content[:start] + junk + content[start + length :]
    try:
        outcome = np.isfinite(read(content, name).counts).all()
    except ValueError as error:
        outcome = name in str(error)
    assert outcome
