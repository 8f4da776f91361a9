"""Small files that imitate those that people bring. Most hold the same matrix."""

import bz2
import gzip
import re
import shlex
import shutil
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

TABLES = Path(__file__).parent / "tables"
V = np.array([[5, 0, 12], [0, 9, 1], [7, 2, 30], [1, 14, 0]])
GENES, SAMPLES, CELLS = ["gA", "gB", "gC", "gD"], ["s1", "s2", "s3"], ["AAAC-1", "AAAG-1", "AAAT-1"]
RATINGS = np.array([[4, 3, 0], [0, 5, 2], [1, 4, 0], [0, 0, 5]])
ITEMS, PLACES = ["31", "12", "50"], ["Zürich", "Genève", "Bâle", "Sion"]


def assert_read(cunmf, path, flags, matrix, rows, columns):
    assert_array_equal(cunmf.matrix(path, np.shape(matrix), flags), matrix)
    assert list((cunmf.load("seen").labels or {0: [], 1: []}).values()) == [rows, columns]


@pytest.mark.parametrize(
    ("name", "matrix", "rows", "columns", "note"),
    [
        ("triplets.csv", RATINGS, ["7", "2", "4", "9"], ITEMS, '"user", "item", "rating"'),
        ("triplets_named.csv", RATINGS, ["ann", "bo", "cy", "di"], ITEMS, "row, column and value"),
        ("entrez.tsv", V, ["497097", "100503874", "19888", "20671"], SAMPLES, "EntrezGeneID"),
        ("customer.csv", V, ["17850", "13047", "12583", "15100"], SAMPLES, "CustomerID"),
        ("wavelength.csv", V, ["400.5", "403.0", "405.5", "408.0"], SAMPLES, '"wavelength"'),
        ("htseq.tsv", V, GENES, [], '"__no_feature", "__ambiguous"'),
        ("featurecounts.txt", V, GENES, [f"{s}.bam" for s in SAMPLES], '"Strand", "Length"'),
        ("table.gct", V, GENES, SAMPLES, '"Description"'),
        ("series_matrix.txt", V, GENES, ["GSM1", "GSM2", "GSM3"], '"!Series_title"'),
        ("two_text_columns.csv", V, [f"C>A AC{b}" for b in "ACGT"], SAMPLES, '"Trinucleotide"'),
        ("r_rownames_col.txt", V, GENES, SAMPLES, '"column 1"'),
        ("comments.txt", V, [], ["a", "b", "c"], "comments"),
        ("savetxt_header.txt", V, [], ["a", "b", "c"], None),
        ("savetxt_header.csv", V, [], ["a", "b", "c"], None),
        ("two-samples/GSM1_matrix.mtx.gz", V.T, CELLS, GENES, "cells × features"),
        ("peaks", V.T, CELLS, [f"chr1:{n}00-{n}50" for n in range(1, 5)], None),
        ("float-banner", V.T, CELLS, GENES, None),
    ],
)
def test_plain_files_need_no_flag(cunmf, name, matrix, rows, columns, note):
    assert_read(cunmf, TABLES / name, "", matrix, rows, columns)
    told = cunmf("fit {} -k 1 -o out", TABLES / name).stderr
    assert note in told if note else "note" not in told


@pytest.mark.parametrize(
    ("name", "flag", "matrix", "rows", "columns"),
    [
        ("triplets_time.tsv", "--long", [[4, 3, 0], [0, 5, 2], [1, 0, 0]], ["7", "2", "4"], ITEMS),
        ("gene_length.tsv", "--drop Length", V, GENES, SAMPLES),
        ("excel_utf16.txt", "--encoding utf-16", V, PLACES, ["Jän", "Feb", "Mär"]),
        ("excel_cp1252.csv", "--encoding cp1252", V, PLACES, ["Jän", "Feb", "Mär"]),
    ],
)
def test_a_refusal_names_the_flag_that_settles_it(cunmf, name, flag, matrix, rows, columns):
    assert flag in cunmf("fit {} -k 1 -o out", TABLES / name, status=1).stderr
    assert_read(cunmf, TABLES / name, flag, matrix, rows, columns)


@pytest.mark.parametrize("name", ["Total", "Total (all)", "Total, $", '"Total"'])
def test_advice_can_be_pasted_into_a_shell(cunmf, name):
    quoted = name.replace('"', '""')
    Path("t.csv").write_text(f'doc,x,y,"{quoted}"\na,1,2,3\nb,3,4,7\n')
    refusal = cunmf("fit t.csv -k 1 -o out", status=1).stderr
    for advice, columns in zip(
        re.search("pass (.*) or (.*)", refusal).groups(), [2, 3], strict=True
    ):
        command = f"{shlex.quote(cunmf.path)} fit t.csv -k 1 -q -o out {advice}"
        subprocess.run(command, shell=True, check=True)
        assert cunmf.load("out").H.shape == (1, columns)


def test_several_names_and_a_wrong_one(cunmf):
    table = TABLES / "gene_length.tsv"
    flags = "--drop Length,s2 --drop gB"
    assert_read(cunmf, table, flags, [[5, 12], [7, 30], [1, 0]], ["gA", "gC", "gD"], ["s1", "s3"])
    assert '"s9"' in cunmf("fit {} -k 1 -o out --drop Length,s9", table, status=1).stderr
    assert (
        "--drop is for tables"
        in cunmf("fit {} -k 1 -o o --drop x", TABLES / "m.mtx", status=2).stderr
    )


def test_known_components_are_matched_by_name(cunmf):
    fit = "fit {} -k 2 --init-h {} --fixed-components 2 -o out"
    cunmf(fit, TABLES / "mix.csv", TABLES / "known.csv")
    assert_allclose(cunmf.load("out").W[0], [100, 0], atol=0.01)


def test_a_label_file_of_several_columns(cunmf):
    shutil.copy(TABLES / "features.tsv", "names.tsv")
    assert_read(cunmf, TABLES / "m.mtx", "--column-labels names.tsv", V.T, [], GENES)


@pytest.mark.parametrize(
    ("name", "causes"),
    [
        ("appended.csv.gz", ["data after the gzip stream"]),
        ("two-samples", ["give its matrix file"]),
        ("v5.mat", ["MATLAB", "scipy.io.loadmat"]),
        ("docs.svmlight", ["svmlight", "load_svmlight_file"]),
    ],
)
def test_refusals_name_the_cause(cunmf, name, causes):
    refusal = cunmf("fit {} -k 1 -o out", TABLES / name, status=1).stderr
    assert all(cause in refusal.replace(name, "", 1) for cause in causes), refusal


@pytest.mark.parametrize(("pack", "name"), [(gzip.compress, "gzip"), (bz2.compress, "bzip2")])
def test_only_another_stream_may_follow_a_stream(cunmf, pack, name):
    Path("V.z").write_bytes(pack(b"1,0\n") + pack(b"") + pack(b"2,3\n"))
    assert_array_equal(cunmf.matrix("V.z", (2, 2)), [[1, 0], [2, 3]])
    for rest in b"2,3\n", b"\n":
        Path("V.z").write_bytes(pack(b"1,0\n") + rest)
        assert f"data after the {name} stream" in cunmf("fit V.z -k 1 -o out", status=1).stderr


def test_a_workbook_is_named(cunmf):
    with zipfile.ZipFile("book", "w") as book:
        book.writestr("xl/workbook.xml", "")
    assert "(xlsx); save the sheet as CSV" in cunmf("fit book -k 1 -o out", status=1).stderr


@pytest.mark.parametrize(
    ("path", "shape"),
    [
        ("air/BatonRouge-con.csv", (307, 41)),
        ("air/BatonRouge-unc.csv", (307, 41)),
        ("air/StLouis-con.csv", (418, 13)),
        ("air/StLouis-unc.csv", (418, 13)),
        ("signatures/breast-21.txt", (96, 21)),
        ("signatures/planted-10-catalog.csv", (96, 200)),
        ("signatures/planted-10-exposures.csv", (10, 200)),
        ("signatures/planted-10-sigs.csv", (96, 10)),
        ("ratings/movielens.csv.gz", (671, 9066)),
    ],
)
def test_real_tables_need_no_flag(cunmf, data, path, shape):
    told = cunmf("fit {} -k 2 --max-iter 2 -o out", data / path).stderr
    result = cunmf.load("out")
    assert (len(result.W), result.H.shape[1]) == shape
    assert ("TNMOC" in told) == path.endswith("Rouge-con.csv")


COUNTS = np.random.default_rng(0).integers(1, 40, (12, 6))
SHOPS, GOODS = [f"shop{row}" for row in range(12)], list("uvwxyz")


def save_with(axis, at, name, values):
    """COUNTS with one more row or column."""
    frame = pd.DataFrame(COUNTS, SHOPS, GOODS, object)
    frame = frame if axis == "column" else frame.T
    frame.insert(at, name, values)
    (frame if axis == "column" else frame.T).to_csv("t.csv")


@pytest.mark.parametrize(
    ("axis", "at", "name", "values"),
    [
        ("column", 0, "month", [3, 1, 2] * 4),
        ("column", 0, "Jahr", [2017, 2015, 2016] * 4),
        ("column", 0, "household", np.repeat([1, 2, 3, 4], 3)),
        ("column", 0, "county", ["029", "011", "048"] * 4),
        ("column", 6, "plz", [21191, 73201, 18392] * 4),
        ("column", 3, "Total", COUNTS.sum(axis=1)),
        ("row", 4, "Total North", COUNTS[:4].sum(axis=0)),
        ("row", 12, "Average", COUNTS.mean(axis=0).round(1)),
    ],
)
def test_keys_and_summaries_are_not_fitted_silently(cunmf, axis, at, name, values):
    save_with(axis, at, name, values)
    refusal = cunmf("fit t.csv -k 1 -o out", status=1).stderr
    assert f'"{name}"' in refusal
    assert "--drop" in refusal
    cunmf("fit t.csv -k 1 -o out --drop {}", name)
    assert list(cunmf.load("out").labels.values()) == [SHOPS, GOODS]
    cunmf("fit t.csv -k 1 -o out --keep {}", name)


def test_a_first_row_that_sums_the_others_is_mentioned(cunmf):
    save_with("row", 0, "World", COUNTS.sum(axis=0))
    assert 'the sum of the others: "World"' in cunmf("fit t.csv -k 1 -o out").stderr


@pytest.mark.parametrize(
    ("at", "name", "values"), [(0, "region", ["N", "S"]), (2, "year", [2020, 2021])]
)
def test_a_long_table_with_three_keys_is_refused_until_one_is_dropped(cunmf, at, name, values):
    frame = pd.DataFrame(COUNTS, SHOPS, GOODS).stack().rename_axis(["shop", "good"])
    frame = frame.reset_index(name="sold")
    frame.insert(at, name, np.repeat(values, 36))
    frame.to_csv("t.csv", index=False)
    assert "--long" in cunmf("fit t.csv -k 1 -o out", status=1).stderr
    assert f"--drop {name}" in cunmf("fit t.csv -k 1 -o out --long", status=1).stderr
    assert_read(cunmf, "t.csv", f"--long --drop {name}", COUNTS, SHOPS, GOODS)


def test_no_output_replaces_a_file_that_is_read_beside_a_matrix(cunmf):
    shutil.copytree(TABLES / "peaks", "peaks")
    for file in Path("peaks").iterdir():
        before = file.read_bytes()
        cunmf("fit peaks -k 1 -o out --trace {}", file, status=2)
        assert file.read_bytes() == before
