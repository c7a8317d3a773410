"""Every column is used, cannot matter, or stops the read."""

import itertools
import json
import re
from collections import Counter

import numpy as np
import openpyxl
import pytest
import reference as ref
from commands import run
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from scipy import io

import ketmix as km
from ketmix.cli import main

RNG = np.random.default_rng(11)
RHO, KETS = ref.density(RNG, 4), ref.kets(RNG, 7, 4)
PAULI = ref.pauli_counts(RNG, RHO, 2000)
LIGHT = dict(zip("DARLHV", np.hstack(list(ref.BASES.values())).T, strict=True))
PAIRS = [a + b for a in "HVDR" for b in "HVDL"]
TIMES, BACKGROUND = RNG.integers(1, 5, 16), RNG.integers(50, 400, 16)
CHANCES = np.array([km.fidelity(RHO, np.kron(LIGHT[a], LIGHT[b])) for a, b in PAIRS])
COUNTS = (5000 * TIMES * CHANCES + BACKGROUND).round(5)

PROJECTORS = {"projector": PAIRS, "count": COUNTS, "time": TIMES, "accidentals": BACKGROUND}
LONG = dict(
    zip(
        ["basis", "outcome", "count"],
        zip(*((b, o, c) for b, row in PAULI.items() for o, c in row.items()), strict=True),
        strict=True,
    )
)
WIDE = {"basis": list(PAULI)} | {o: [row[o] for row in PAULI.values()] for o in PAULI["XX"]}
STATES = {"weight": np.arange(7, 0, -1) ** 2} | {
    f"{name}{i}": part(KETS[:, i])
    for i in range(4)
    for name, part in [("re", np.real), ("im", np.imag)]
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        if isinstance(content, dict):
            rows = [content, *zip(*content.values(), strict=True)]
            content = "\n".join(",".join(map(str, row)) for row in rows)
        (tmp_path / name).write_text(content, "utf-8")
        return tmp_path / name

    return write


def answer(path, **options):
    """What the estimate depends on."""
    return km.maximum_likelihood(counts := km.read_counts(path, "R=H+iV", **options)), counts.total


def is_right(path, table, **options):
    if table is STATES:
        found = km.read_states(path, **options)
        weights = STATES["weight"] / STATES["weight"].sum()
        return (
            found.dim == 4
            and np.allclose(found.states, KETS)
            and np.allclose(found.weights, weights)
        )
    rho, total = answer(path, **options)
    if table is PROJECTORS:
        return np.allclose(rho, RHO, atol=2e-4) and np.isclose(total, COUNTS.sum())
    return (
        np.allclose(rho, km.maximum_likelihood(km.Counts.from_pauli(PAULI)), atol=2e-4)
        and total == 18000
    )


def swap(table, old, new, values=None):
    return {
        new if k == old else k: v if k != old or values is None else values
        for k, v in table.items()
    }


WORDS = st.from_regex("acq|Dauer|gate|meas|corr|net|x1|k|temps|per|ch3|bkgd|mean", fullmatch=True)
HEADINGS = st.lists(WORDS, min_size=1, max_size=3).map(" ".join) | st.text(
    "bdfgjkmouyz _", min_size=3
).map("k{}".format)
UNITS = {
    "time": {"ms": 1e3, "us": 1e6, "min": 1 / 60, "ticks": 50, "x10": 0.1, "ks": 1e-3},
    "count": {
        "Hz": 1 / TIMES,
        "kHz": 1e-3 / TIMES,
        "1/min": 60 / TIMES,
        "thousands": 1e-3,
        "k": 1e-3,
    },
    "accidentals": {"cps": 1 / TIMES, "per second": 1 / TIMES, "%": 100 * BACKGROUND / COUNTS},
}


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from([PROJECTORS, LONG, WIDE, STATES]), HEADINGS, st.data())
def test_no_change_to_a_column_silently_changes_the_answer(write, table, heading, data):
    change = data.draw(st.sampled_from(["rename", "add", *["rescale"] * (table is PROJECTORS)]))
    rows = len(next(iter(table.values())))
    if change == "rename":
        changed = swap(table, data.draw(st.sampled_from(list(table))), heading)
    elif change == "add":
        cell = st.integers(0, 9) | st.floats(0, 1e4) | st.sampled_from(["", "ok", "H", "X", "+"])
        kinds = [st.lists(cell, min_size=rows, max_size=rows), cell.map(lambda x: [x] * rows)]
        items = list(table.items())
        items.insert(data.draw(st.integers(0, len(items))), (heading, data.draw(st.one_of(kinds))))
        changed = dict(items)
    else:
        name = data.draw(st.sampled_from(list(UNITS)))
        unit, factor = data.draw(st.sampled_from(list(UNITS[name].items())))
        style = data.draw(st.sampled_from(["{} ({})", "{} [{}]", "{}_{}", "{} in {}"]))
        changed = swap(table, name, style.format(name, unit), table[name] * factor)
    try:
        outcome = is_right(write(changed), table)
    except ValueError as error:
        outcome = repr(heading) in str(error) or re.search(
            "--column|--bases|4 outcomes|pair up", str(error)
        )
    assert outcome


@pytest.mark.parametrize(
    ("old", "new", "factor"),
    [
        *(("time", name, 1) for name in ["acq time", "Integration (s)", "t_int", "time / s"]),
        *(("time", name, 1000) for name in ["dwell_ms", "IntegrationTimeMs", "exposure [ms]"]),
        *(("accidentals", name, 1) for name in ["acc. counts", "Accid.", "dark counts"]),
        *(("accidentals", name, 1 / TIMES) for name in ["accidentals (1/s)", "background rate"]),
        *(("count", name, 1 / TIMES) for name in ["coincidences (Hz)", "counts/s", "count rate"]),
        ("count", "rate_kcps", 1e-3 / TIMES),
        ("count", "N", 1),
    ],
)
def test_units_are_converted(write, old, new, factor):
    table = swap(PROJECTORS, old, new, PROJECTORS[old] * factor)
    # Beside a rate, the unit of time matters too.
    if old != "accidentals":
        table = swap(table, "accidentals", "acc (Hz)", BACKGROUND / TIMES)
    assert is_right(write(table), PROJECTORS)


def test_units_in_a_row_or_in_the_cells(write):
    table = swap(PROJECTORS, "count", "count", COUNTS / TIMES)
    units = {"projector": "", "count": "1/s", "time": "ms", "accidentals": "counts"}
    scaled = swap(table, "time", "time", 1000 * TIMES)
    assert is_right(
        write({name: [units[name], *cells] for name, cells in scaled.items()}), PROJECTORS
    )
    table = swap(table, "accidentals", "acc. counts")
    mixed = [f"{t} s" if i % 2 else f"{1000 * t}ms" for i, t in enumerate(TIMES)]
    assert is_right(write(swap(swap(table, "count", "rate"), "time", "time", mixed)), PROJECTORS)


@pytest.mark.parametrize("unit", ["", " (Hz)"])
def test_accidentals_from_singles(write, unit):
    first = RNG.uniform(1e5, 3e5, 16)
    singles = np.array([first, BACKGROUND * TIMES / (first * 3e-9)]) / (TIMES if unit else 1)
    table = swap(PROJECTORS, "accidentals", "window (ns)", [3] * 16)
    table |= {f"singles A{unit}": singles[0], f"singles B{unit}": singles[1]}
    assert is_right(write(table), PROJECTORS)
    with pytest.raises(ValueError, match="'window' has no unit"):
        answer(write(swap(table, "window (ns)", "window")))


def test_the_user_says_what_a_column_is(write, capsys):
    table = swap(PROJECTORS, "time", "Dauer", 1000 * TIMES) | {"room": [21.5] * 16}
    table = swap(table, "accidentals", "acc. counts")
    path = write(swap(table, "count", "Paare (Hz)", COUNTS / TIMES))
    roles = {"paare*": "count", "Dauer": "time (ms)", "room": "ignore"}
    assert is_right(path, PROJECTORS, columns=roles)
    with pytest.raises(ValueError, match=r"'room' could change the answer.*--column .room="):
        answer(path, columns={"paare*": "count", "Dauer": "time (ms)"})
    with pytest.raises(ValueError, match="no column 'Dauar'"):
        answer(path, columns={"Dauar": "time"})
    page = path.with_name("page.html")
    options = [f"--column={name}={role}" for name, role in roles.items()]
    with pytest.raises(SystemExit):
        main(["estimate", str(path), "--circular=R=H+iV", *options, "--json", f"--report={page}"])
    found = json.loads(capsys.readouterr().out)["reading"]
    assert found["layout"] == "projector table"
    assert found["used"]["Dauer"] == "time (ms)"
    assert list(found["ignored"]) == ["room"]
    assert "R=H+iV" in found["conventions"][0]
    assert all(word in page.read_text("utf-8") for word in ["Dauer", "room", "projector table"])


@pytest.mark.parametrize("table", [PROJECTORS, LONG, WIDE, STATES])
def test_harmless_columns_are_listed_and_left(write, table):
    rows = range(len(next(iter(table.values()))))
    extra = {
        "": list(rows),
        "lfd": [i + 1 for i in rows],
        "when": [f"2026-03-04 10:{i:02}" for i in rows],
        "who": ["Ann"] * len(rows),
        "note": ["took 2 tries" * (i == 3) for i in rows],
        "Temperature (K)": [290 + i for i in rows],
    }
    path = write(extra | table)
    assert is_right(path, table)
    found = km.read_states(path) if table is STATES else km.read_counts(path, "R=H+iV")
    assert len(found.reading.ignored) == len(extra)


@pytest.mark.parametrize("heading", ["state", "preparation", "Probe", "label", "temperature", "id"])
@pytest.mark.parametrize("values", [("zero", "one"), (0, 1), ("H", "V"), (0.1, 0.2)])
@pytest.mark.parametrize("table", [PROJECTORS, LONG, WIDE])
def test_two_states_are_never_pooled(write, table, heading, values):
    rows = len(table["basis" if "basis" in table else "projector"])
    both = {name: [*cells, *cells] for name, cells in table.items()}
    with pytest.raises(ValueError, match=f"'{heading}'.*--column"):
        answer(write({heading: np.repeat(values, rows)} | both))


def test_repeats_of_one_run_add_up(write):
    both = {"run": np.repeat([1, 2], 36)} | {name: [*cells, *cells] for name, cells in LONG.items()}
    assert km.read_counts(write(both)).total == 36000


def test_a_preparation_is_not_a_second_photon(write):
    table = {"in": [a for a, _ in PAIRS], "out": [b for _, b in PAIRS], "count": COUNTS}
    with pytest.raises(ValueError, match="preparation"):
        answer(write(table))


SHARES = np.array(LONG["count"]) / 2000


@pytest.mark.parametrize(
    ("heading", "values"),
    [
        ("probability", SHARES),
        ("count", SHARES),
        ("frequency", 100 * SHARES),
        ("population (%)", 100 * SHARES),
        ("count", [f"{100 * share:.2f}%" for share in SHARES]),
    ],
)
def test_probabilities_need_their_shots(write, heading, values):
    table = swap(LONG, "count", heading, values)
    with pytest.raises(ValueError, match="--shots"):
        answer(write(table))
    assert is_right(write(table), LONG, shots=2000)
    for name in "shots", "N":
        assert is_right(write(table | {name: [2000] * 36}), LONG)


def test_columns_that_follow_from_the_counts_are_checked(write):
    assert is_right(write(swap(LONG, "count", "N") | {"p": SHARES.round(3)}), LONG)
    assert is_right(write(WIDE | {"total": [2000] * 9}), WIDE)
    with pytest.raises(ValueError, match="'p' could change"):
        answer(write(swap(LONG, "count", "count", [2000] * 36) | {"p": SHARES}))
    with pytest.raises(ValueError, match="do not add up"):
        answer(write(WIDE | {"shots": [2500] * 9}))


@pytest.mark.parametrize(
    "names",
    [
        ["++", "+-", "-+", "--"],
        ["+1 +1", "+1 -1", "-1 +1", "-1 -1"],
        ["0x0", "0x1", "0x2", "0x3"],
        ["0", "1", "2", "3"],
        ["|00>", "|01>", "|10>", "|11>"],
    ],
)
def test_outcomes_as_people_write_them(write, names):
    spelt = dict(zip(PAULI["XX"], names, strict=True))
    assert is_right(write(swap(LONG, "outcome", "outcome", map(spelt.get, LONG["outcome"]))), LONG)
    if " " not in names[0]:
        assert is_right(write({spelt.get(k, k): v for k, v in reversed(WIDE.items())}), WIDE)


def test_a_column_for_each_qubit(write):
    (a, b), (x, y) = (zip(*LONG[name], strict=True) for name in ("basis", "outcome"))
    signs = [[1 - 2 * int(bit) for bit in bits] for bits in (x, y)]
    table = {"basis B": b, "basis A": a, "outcome B": signs[1], "outcome A": signs[0]}
    assert is_right(write(table | {"count": LONG["count"]}), LONG)
    path = write({"q1": a, "q0": b, "outcome": LONG["outcome"], "count": LONG["count"]})
    with pytest.raises(ValueError, match="order of the outcome's bits"):
        answer(path)
    assert is_right(path, LONG, columns={"q?": "basis"})


@pytest.mark.parametrize("style", ["measured bits", "all bits", "parity"])
def test_unmeasured_qubits(write, style):
    rows = ["basis,outcome,count"]
    for setting in map("".join, itertools.product("IXYZ", repeat=2)):
        basis = np.kron(*(ref.BASES[letter.replace("I", "Z")] for letter in setting))
        for x, chance in enumerate(np.diag(basis.conj().T @ RHO @ basis).real):
            kept = "".join(b for b, a in zip(f"{x:02b}", setting, strict=True) if a != "I") or "0"
            outcome = {"measured bits": kept, "all bits": f"{x:02b}", "parity": kept.count("1") % 2}
            rows.append(f"{setting},{outcome[style]},{1e5 * chance:.0f}")
    assert np.allclose(answer(write("\n".join(rows)))[0], RHO, atol=1e-4)


@pytest.mark.parametrize("order", ["qwp-hwp", "hwp-qwp"])
def test_wave_plates(write, order):
    def jones(degrees, phase):
        c, s = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
        return np.array([[c, -s], [s, c]]) @ np.diag([1, phase]) @ np.array([[c, s], [-s, c]])

    angles, counts = RNG.uniform(-90, 90, (30, 2, 2)), []
    for row in angles:
        pairs = [(jones(h, -1), jones(q, 1j)) for h, q in row]
        bra = np.kron(*((h @ q if order == "qwp-hwp" else q @ h)[0] for h, q in pairs))
        counts.append(1e5 * (bra @ RHO @ bra.conj()).real)
    table = dict(zip(["HWP1", "QWP1", "HWP2", "QWP2"], angles.reshape(30, 4).T, strict=True))
    path = write(swap(table, "QWP2", "QWP2 (rad)", np.radians(table["QWP2"])) | {"cc": counts})
    assert np.allclose(answer(path, plates=order)[0], RHO, atol=1e-4)
    with pytest.raises(ValueError, match="--plates"):
        answer(path)


def test_numbered_settings_need_their_bases(write, tmp_path):
    path = write(swap(WIDE, "basis", "setting", range(1, 10)))
    with pytest.raises(ValueError, match="--bases"):
        answer(path)
    bases = {str(i): np.kron(ref.BASES[a], ref.BASES[b]) for i, (a, b) in enumerate(PAULI, 1)}
    np.savez(tmp_path / "bases.npz", **bases)
    assert is_right(path, WIDE, bases=tmp_path / "bases.npz")
    assert km.read_counts(path, bases=bases).dims == (2, 2)
    with pytest.raises(ValueError, match="no header"):
        answer(write(path.read_text().partition("\n")[2]))


def test_json_loses_nothing(write):
    path = write('{"X": [5, 3], "Z": {"0": 96, "1": 4, "1": 1}, "Z": {"0": 90}}', "a.json")
    assert km.read_counts(path).counts.tolist() == [[5, 3], [186, 5]]
    path = write('{"X": [0.5, 0.5], "Z": [0.99, 0.01]}', "a.json")
    with pytest.raises(ValueError, match="--shots"):
        km.read_counts(path)
    assert km.read_counts(path, shots=100).counts.tolist() == [[50, 50], [99, 1]]


@pytest.mark.parametrize(
    "styles",
    [
        ("a{} (real)", "a{} (imag)"),
        ("a{}_r", "a{}_i"),
        ("Re(c{})", "Im(c{})"),
        ("psi{:02b}.real", "psi{:02b}.imag"),
    ],
)
def test_names_for_real_and_imaginary_parts(write, styles):
    names = {
        f"{p}{i}": s.format(i) for i in range(4) for p, s in zip(("re", "im"), styles, strict=True)
    }
    table = {names.get(k, "Probabilities"): v for k, v in reversed(STATES.items())}
    assert is_right(write(table), STATES)


def test_unknown_names_for_the_parts_are_asked_about(write):
    path = write({k.replace("re", "x").replace("im", "y"): v for k, v in STATES.items()})
    with pytest.raises(ValueError, match="real or imaginary"):
        km.read_states(path)
    assert is_right(path, STATES, columns={"x*": "real", "y*": "imaginary"})


@pytest.mark.parametrize("delimiter", [",", " "])
def test_a_header_in_a_comment(tmp_path, delimiter):
    values, path = np.transpose(list(STATES.values())), tmp_path / "states.txt"
    np.savetxt(path, values, delimiter=delimiter, header="run 7\n" + delimiter.join(STATES))
    assert is_right(path, STATES)


def test_a_first_row_is_never_lost_or_invented(write):
    assert len(km.read_states(write('"1/2","1/2","1/2","1/2"\n0.6,0,0,0.8'))) == 2
    assert len(km.read_states(write("0,1\n1,0\n0.6,0.8"))) == 3
    for content, cause in [
        ("1/sqrt(2),1/sqrt(2)\n0.6,0.8", "line 1.*not a number"),
        ("0,1\n1.0,0.0\n0.6,0.8", "ket or a header"),
        ("a0,a1\n0.6,(0.8)", "line 2.*brackets"),
        ("a0,a1,a3\n0.6,0.8,0", "skip or repeat"),
    ]:
        with pytest.raises(ValueError, match=cause):
            km.read_states(write(content))


def test_a_target_goes_by_its_labels(write):
    path = write("basis,re,im\n11,0,0.8\n00,0.6,0\n01,0,0\n10,0,0")
    assert np.allclose(km.read_state(path), [0.6, 0, 0, 0.8j])


def test_what_was_saved_is_read(tmp_path):
    km.save(km.Counts.from_pauli(PAULI), tmp_path / "counts.npz")
    km.save(km.Ensemble(KETS, STATES["weight"]), tmp_path / "states.npz")
    assert is_right(tmp_path / "counts.npz", LONG)
    assert is_right(tmp_path / "states.npz", STATES)


def test_a_refusal_names_the_true_cause(tmp_path):
    io.savemat(tmp_path / "a.mat", {"counts": COUNTS})
    (tmp_path / "a.dat").write_bytes((tmp_path / "a.mat").read_bytes())
    book = openpyxl.Workbook()
    for row in ["basis", "outcome", "count"], ["X", 0, 5], ["#REF!", 1, 4], ["Z", 0, 3]:
        book.active.append(row)
    book.save(tmp_path / "a.xlsx")
    for name, cause in ("a.mat", "MATLAB"), ("a.dat", "binary"), ("a.xlsx", "line 3.*#REF!"):
        with pytest.raises(ValueError, match=cause):
            km.read_counts(tmp_path / name)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("projector,count\nH,700\nV,300\nprojector,count\nH,300\nV,700", "blocks"),
        ("date,basis,0,1\n2026-01-05,Z,700,300\n2026-01-06,Z,300,700", "'date' differ too much"),
        ("projector,count,Dauer\nH,70,1 Sek\nV,60,2 Sek", "'Dauer' could change"),
        ("projector,rate,time,accidentals\nH,70,2,3\nV,60,2,3", "may be one too"),
        ("Window: 5 ns\nprojector,count,singles1,singles2\nHH,70,9,9\nVV,60,9,9", "window"),
        ("projector,counts 1,counts 2\nH,70,5\nV,60,9", "does not suit"),
    ],
)
def test_doubtful_tables_stop(write, content, cause):
    with pytest.raises(ValueError, match=cause):
        km.read_counts(write(content))


def test_drift_between_repeats_and_times_as_a_clock_shows_them(write):
    path = write("run,projector,count\n1,H,7000\n1,V,3000\n2,H,13000\n2,V,7000")
    assert km.read_counts(path).total == 30000
    times = [f"00:00:{t:02}" for t in TIMES]
    assert is_right(write(swap(PROJECTORS, "time", "duration", times)), PROJECTORS)


def test_labels_of_states_are_used_or_refused(write):
    for content in "D,A\n1,0", "state,amplitude\ne,1\ng,0":
        with pytest.raises(ValueError, match=r"amplitudes"):
            km.read_state(write(content))
    for content in ",0\n0,(0.6+0j)\n1,0.8j", "# columns: re im re im\n0.6 0 0 0.8":
        assert np.allclose(km.read_state(write(content)), [0.6, 0.8j])


def shot_rows(rng):
    """A small run's counts, and its shots in the order of their settings."""
    table = ref.pauli_counts(rng, RHO, 20)
    rows = [(b, o) for b, row in table.items() for o in rng.permutation([*Counter(row).elements()])]
    return table, dict(zip(["basis", "outcome"], zip(*rows, strict=True), strict=True))


@pytest.mark.parametrize("heading", [None, "shot", "n", "shots", "index"])
def test_a_row_for_each_shot(write, rng, heading):
    table, columns = shot_rows(rng)
    for numbers in range(180), np.arange(1.0, 181), *[[*range(20)] * 9] * (heading != "index"):
        counts = km.read_counts(write(({heading: numbers} if heading else {}) | columns))
        assert np.array_equal(counts.counts, km.Counts.from_pauli(table).counts)
        assert "each row is one shot" in counts.reading.conventions


def test_single_shots_of_many_qubits_need_not_repeat(write, rng):
    bits, recipes = rng.integers(2, size=(60, 30)), rng.integers(3, size=(3, 30)).repeat(20, 0)
    columns = {
        "basis": ["".join("XYZ"[x] for x in row) for row in recipes],
        "outcome": ["".join(map(str, row)) for row in bits],
    }
    found = km.shadow(km.read_counts(write(columns))).expectations([f"{columns['basis'][0][0]}0"])
    assert found.mean == pytest.approx(1 - 2 * bits[recipes[:, 0] == recipes[0, 0], 0].mean())


def test_a_table_that_lost_its_counts_is_not_read_as_shots(write, rng):
    with pytest.raises(ValueError, match="no column holds the counts"):
        km.read_counts(write({key: LONG[key] for key in ("basis", "outcome")}))
    columns = shot_rows(rng)[1]
    for heading in "time", "mystery":
        with pytest.raises(ValueError, match="no column is known to hold the counts"):
            km.read_counts(path := write(columns | {heading: rng.integers(1, 99, 180)}))
        assert km.read_counts(path, columns={heading: "ignore"}).total == 180
    with pytest.raises(ValueError, match="shots was 30"):
        km.read_counts(write(columns), shots=30)


def test_axes_may_have_a_title_and_notes(write):
    table = write("basis,outcome,count\nu,0,7\nu,1,3\nv,0,4\nv,1,6")
    text = "Axes of the second run\n\nsetting,site,x,y,z,{}\nu,0,0.6,0,0.8,{}\nv,0,0,-1,0,{}"
    counts = km.read_counts(table, bases=write(text.format("note", "checked", ""), "axes.csv"))
    expected = [[[0.9, 0.3], [0.3, 0.1]], [[0.5, 0.5j], [-0.5j, 0.5]]]
    assert np.allclose(counts.apparatus.effects[0][:, 0], expected)
    with pytest.raises(ValueError, match="'sign' is no part of an axis"):
        km.read_counts(table, bases=write(text.format("sign", -1, 1), "axes.csv"))


def test_a_settings_total_beside_single_shots_is_no_count(write, rng):
    path = write(shot_rows(rng)[1] | {"shots": [20] * 180})
    with pytest.raises(ValueError, match="number of rows"):
        km.read_counts(path)
    assert km.read_counts(path, columns={"shots": "ignore"}).total == 180


def test_bits_are_not_reordered_under_one_string_of_bases(write):
    bits = {f"outcome q{1 - i}": [outcome[i] for outcome in LONG["outcome"]] for i in range(2)}
    path = write({"basis": LONG["basis"], **bits, "count": LONG["count"]})
    with pytest.raises(ValueError, match="not in the order"):
        km.read_counts(path)
    told = km.read_counts(path, columns={"outcome*": "outcome"})
    assert np.array_equal(told.counts, km.Counts.from_pauli(PAULI).counts)


@pytest.mark.parametrize("ports", ["HV", "TR"])
def test_outcomes_named_by_their_ports(write, ports):
    named = str.maketrans("01", ports)
    long = LONG | {"outcome": [outcome.translate(named) for outcome in LONG["outcome"]]}
    for table in long, {name.translate(named): cells for name, cells in WIDE.items()}:
        found = km.read_counts(write(table))
        assert np.array_equal(found.counts, km.Counts.from_pauli(PAULI).counts)


def test_angles_that_may_be_radians(write):
    path = write("hwp,qwp,count\n0,0,90\n0.7854,0,10\n0.3927,0.7854,60\n0.3927,0,45")
    with pytest.raises(ValueError, match="radians"):
        km.read_counts(path, plates="qwp-hwp")
    counts = km.read_counts(
        path, plates="qwp-hwp", columns={"hwp": "hwp (rad)", "qwp": "qwp (rad)"}
    )
    assert km.maximum_likelihood(counts)[0, 0] == pytest.approx(0.9, abs=1e-3)


def test_added_runs_bring_their_own_bases(write, rng, tmp_path, capsys):
    files = []
    for name in "uv":
        np.savez(tmp_path / f"{name}.npz", **{name: ref.kraus(rng, 1, 3, 3)[0]})
        files += write(f"basis,0,1,2\n{name},50,30,20", f"{name}.csv"), tmp_path / f"{name}.npz"
    first, own, second, other = files
    km.save(km.read_counts(second, bases=other), saved := tmp_path / "saved.npz")
    tables, mixed = (
        run(capsys, "estimate", first, "--bases", own, "--add", *more, "--seed", 0, "--json")
        for more in ([second, "--bases", other], [saved])
    )
    assert tables["purity"] == mixed["purity"]
    np.savez(other, u=np.eye(3))
    assert "another basis" in run(capsys, "estimate", first, "--bases", own, "--bases", other)
