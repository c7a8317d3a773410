"""Files as people save them."""

import csv
import io
import json
import re

import numpy as np
import openpyxl
import pytest
import reference as ref
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import ketmix as km

RNG = np.random.default_rng(5)
KETS, RHO = ref.kets(RNG, 3, 4), ref.density(RNG, 4)
TABLE = ref.pauli_counts(RNG, RHO, 400)
LIGHT = dict(zip("DARLHV", np.hstack(list(ref.BASES.values())).T, strict=True))


def chance(a, b):
    ket = np.kron(a, b)
    return float((ket.conj() @ RHO @ ket).real)


TABLES = {
    "long": [
        ["basis", "outcome", "count"],
        *([b, o, str(c)] for b, row in TABLE.items() for o, c in row.items()),
    ],
    "wide": [
        ["basis", "00", "01", "10", "11"],
        *([b, *map(str, row.values())] for b, row in TABLE.items()),
    ],
    "projectors": [
        ["projector", "count", "time"],
        *(
            [a + b, f"{900 * t * chance(LIGHT[a], LIGHT[b]):.4f}", str(t)]
            for a, t in zip("HVDR", (1.5, 2.0, 1.0, 0.5), strict=True)
            for b in "HVDL"
        ),
    ],
    "states": [
        ["a0", "a1", "a2", "a3", "weight"],
        *([*(f"{x:.12f}" for x in ket), f"0.{w}"] for ket, w in zip(KETS, (2, 3, 5), strict=True)),
    ],
}


def text(rows, delimiter=",", **options):
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter, **{"lineterminator": "\n"} | options).writerows(rows)
    return out.getvalue()


STYLES = {
    "clean": text,
    "semicolons": lambda rows: text(rows, ";"),
    "tabs": lambda rows: text(rows, "\t"),
    "spaces": lambda rows: text(rows, " "),
    "decimal commas": lambda rows: text(rows, ";").replace(".", ","),
    "quoted decimal commas": lambda rows: text(rows, quoting=csv.QUOTE_ALL).replace(".", ","),
    "Windows": lambda rows: "\ufeff" + text(rows, lineterminator="\r\n"),
    "upper case": lambda rows: text(rows).upper(),
    "lower case": lambda rows: text(rows).lower(),
    "padded": lambda rows: text(rows).replace(",", " ,  "),
    "reordered": lambda rows: text(row[::-1] for row in rows),
    "blank rows": lambda rows: text(rows).replace("\n", "\n\n,,\n"),
    "title": lambda rows: "Run 7, 3 March 2026\n\n" + text(rows),
    "units": lambda rows: text([rows[0], ["-"] * len(rows[0]), *rows[1:]]),
    "margin": lambda rows: text(["", *row, ""] for row in rows),
    "i": lambda rows: re.sub(r"(\d)j", r"\1i", text(rows)),
}


def check(kind, path):
    if kind == "states":
        ensemble = km.read_states(path)
        assert np.allclose(ensemble.states, KETS, atol=1e-11)
        assert ensemble.weights == pytest.approx([0.2, 0.3, 0.5])
    elif kind == "projectors":
        assert np.allclose(km.maximum_likelihood(km.read_counts(path, "R=H+iV")), RHO, atol=1e-4)
    else:
        assert km.read_counts(path).counts.tolist() == [
            list(row.values()) for row in TABLE.values()
        ]


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("kind", TABLES)
def test_every_style_reads_as_the_clean_file(write, kind, style):
    check(kind, write(STYLES[style](TABLES[kind])))


@pytest.mark.parametrize("kind", TABLES)
def test_spreadsheets_that_drop_leading_zeros(tmp_path, kind):
    book = openpyxl.Workbook()
    book.active.append(["Tuesday's run"])
    for row in TABLES[kind]:
        book.active.append([float(cell) if re.fullmatch(r"[\d.]+", cell) else cell for cell in row])
    book.save(tmp_path / "book.xlsx")
    check(kind, tmp_path / "book.xlsx")
    book.copy_worksheet(book.active)
    book.save(tmp_path / "book.xlsx")
    with pytest.raises(ValueError, match="choose one with sheet"):
        check(kind, tmp_path / "book.xlsx")


@pytest.mark.parametrize(
    "line",
    [
        "0.6,0.8i",
        "0.6 + 0i, i0.8",
        "(0.6+0j),(0+0.8j)",
        "0.6;0.8*I",
        "6e-1\t0.0 + 8E-1im",
        "re0,im0,re1,im1\n0.6,0,0,0.8",
    ],
)
def test_complex_numbers_as_people_write_them(write, line):
    assert np.allclose(km.read_states(write(line)).states, [[0.6, 0.8j]])


def test_array_files(tmp_path):
    np.savez(tmp_path / "named.npz", states=KETS, weights=[2, 3, 5])
    check("states", tmp_path / "named.npz")
    np.save(tmp_path / "pickle.npy", np.array([{}], dtype=object))
    with pytest.raises(ValueError, match="no plain arrays"):
        km.read_states(tmp_path / "pickle.npy")


def test_repeated_rows_add_up(write):
    counts = km.read_counts(write(text(TABLES["long"] + TABLES["long"][1:])))
    assert counts.total == 2 * 9 * 400


def test_a_basis_named_once_for_its_rows(write):
    check("long", write(text([b * (o in ("00", "outcome")), o, c] for b, o, c in TABLES["long"])))


def test_a_column_for_each_photon(write):
    rows = [[b, a, *rest] for (a, b), *rest in TABLES["projectors"][1:]]
    check("projectors", write(text([["Photon 2", "Photon 1", "Coincidences", "Time (s)"], *rows])))


def test_the_circular_convention_conjugates_the_state(write):
    path = write(text(TABLES["projectors"]))
    assert np.allclose(km.maximum_likelihood(km.read_counts(path, "R=H-iV")), RHO.conj(), atol=1e-4)
    with pytest.raises(ValueError, match="R=H-iV"):
        km.read_counts(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("basis,outcome,count\nXX,00,5\nXX,01,-3", r"table\.csv, line 3.*negative"),
        ("basis,outcome,count\nXX,00,5\n\nXQ,01,3", "line 4.*unknown letter 'Q'"),
        ("basis,outcome,count\nXX,00,5\nXXX,01,3", "line 3.*length"),
        ("basis,outcome,count\nXX,00,5\nXX,011,3", "line 3.*outcome"),
        ("basis,outcome,count\nXX,00,\nXX,01,3", "line 2.*empty"),
        ("basis;outcome;count\nX;0;1.234\nX;1;5", "line 2.*ambiguous"),
        ("basis,outcome,count\n" + "X" * 1001 + ",0,1", "limit is 1000"),
        ("H,1\nV,2".encode("utf-16"), "UTF-16"),
        ("", "empty"),
    ],
)
def test_bad_counts_name_the_file_and_line(write, content, cause):
    with pytest.raises(ValueError, match=cause):
        km.read_counts(write(content))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1,0\n0,1,0", "line 2.*ragged"),
        ("1,0,0,0\n0,1,0", "line 2.*ragged"),
        ("1,0\nnan,1", "NaN"),
        ("1,0\n0.6,O.8", "line 2.*not a number"),
        ("1,1", "not normalised"),
        ("#DIV/0!,1\n1,0", "line 1.*not a number"),
    ],
)
def test_bad_states_name_the_cause(write, content, cause):
    with pytest.raises(ValueError, match=cause):
        km.read_states(write(content))


KWIAT = (
    "conf['NQubits']=1\nconf['NDetectors']=1\nconf['Window']=5\nintensity=[1,1,2,1]\n"
    "tomo_input=np.array([[1,0,90,1,0],[1,0,10,0,1],[1,0,99,0.7,0.7],[2,0,70,0.7,0.7j]])\n"
)


def kwiat_json():
    states = {name: [str(x) for x in ket.tolist()] for name, ket in LIGHT.items()}
    data = [{"basis": [a], "integration_time": 1, "counts": [50]} for a in "HVDR"]
    return json.dumps({"n_qubits": 1, "measurement_states": states, "data": data})


def samples():
    book, workbook, array, archive = openpyxl.Workbook(), io.BytesIO(), io.BytesIO(), io.BytesIO()
    for row in TABLES["wide"]:
        book.active.append(row)
    book.save(workbook)
    np.save(array, KETS)
    np.savez(archive, states=KETS)
    records = [{"counts": TABLE["XY"], "metadata": {"m_idx": [2, 1], "clbits": [0, 1]}}]
    texts = [("a.csv", text(rows)) for rows in TABLES.values()]
    texts += [
        ("a.txt", KWIAT),
        *(("a.json", t) for t in (kwiat_json(), json.dumps(TABLE), json.dumps(records))),
    ]
    binary = [("a.xlsx", workbook), ("a.npy", array), ("a.npz", archive)]
    return [(name, t.encode()) for name, t in texts] + [(name, b.getvalue()) for name, b in binary]


JUNK = st.binary(max_size=4) | st.sampled_from(
    b'" , ; \n - nan 1e999 9999999999999999999999 [ ] {} null () j . 0 X \t'.split(b" ")
)


@settings(max_examples=400, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(samples()),
    st.lists(st.tuples(st.integers(0, 10**4), st.integers(0, 30), JUNK), min_size=1, max_size=3),
)
def test_damaged_files_give_a_result_or_a_clear_error(write, sample, edits):
    name, content = sample
    for place, length, junk in edits:
        start = place % (len(content) + 1)
        content = content[:start] + junk + content[start + length :]
    path = write(content, name)
    for reader in lambda p: km.read_counts(p, "R=H+iV").counts, lambda p: km.read_states(p).states:
        try:
            outcome = np.isfinite(reader(path)).all()
        except ValueError as error:
            outcome = str(error).startswith(str(path))
        assert outcome
