import csv
import json
import re
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

TOPICS = ["a, b, c, d", "e, f, g, h", "i, j, k, l"]


def top_terms(cunmf, folder):
    return [line.split("  ")[-1] for line in cunmf(f"topics {folder} -n 4").stdout.splitlines()]


def table(cunmf, arguments):
    header, *rows = csv.reader(cunmf(f"export {arguments}").stdout.splitlines())
    return header, [row[0] for row in rows], np.array([row[1:] for row in rows], dtype=float)


def test_fit_reports_what_it_saved(cunmf, counts):
    done = cunmf("fit counts.csv -k 3 --seed 010 --svd-error -o out")
    result = cunmf.load("out")
    loss = ((counts - result.W.astype(float) @ result.H) ** 2).sum()
    assert result.W.dtype == np.float32
    assert result.fit["loss"] == pytest.approx(loss, rel=1e-3)
    assert result.fit["relative_error"] == pytest.approx(loss**0.5 / np.linalg.norm(counts), 1e-3)
    assert result.fit["svd_relative_error"] <= result.fit["relative_error"] * 1.001
    assert (result.fit["format"], result.fit["processes"]) == (1, 1)
    assert result.fit["options"]["seed"] == 10
    for fact in ["device", "stop_reason", "iterations"]:
        assert str(result.fit[fact]) in done.stdout
    assert "dead components  0 of 3" in done.stdout
    assert done.stderr == ""
    assert (np.diff(result.W.sum(0) * result.H.sum(1)) < 0).all()
    assert top_terms(cunmf, "out") == TOPICS


@pytest.mark.parametrize(
    ("scale", "flags", "dtype"),
    [(1e60, "", "f8"), (1e-60, "", "f8"), (1, "--device reference", "f8"), (1e20, "", "f4")],
)
def test_precision_follows_the_values_and_the_device(cunmf, counts, scale, flags, dtype):
    np.save("V.npy", counts * float(scale))
    cunmf(f"fit V.npy -k 3 -o out {flags}")
    result = cunmf.load("out")
    assert result.W.dtype == dtype
    assert result.fit["relative_error"] < 0.2
    if scale in (1e60, 1e-60):
        assert "float32" in cunmf("fit V.npy -k 3 --precision f32 -o out", status=1).stderr


def test_trace_holds_every_half_step(cunmf):
    V = np.array([[3.0, 1, 0], [1, 3, 1], [0, 1, 3]])
    W = np.array([[1, 0.5], [0.5, 1], [1, 1]])
    H = np.array([[1, 0.5, 0.8], [0.5, 1, 0.2]])
    for name, matrix in {"V": V, "W": W, "H": H}.items():
        np.save(name, matrix)
    cunmf("fit V.npy -k 2 --init-w W.npy --init-h H.npy --max-iter 5 --tol 0 --trace t.json -o out")
    trace = json.loads(Path("t.json").read_text())
    assert trace["initial_loss"] == pytest.approx(13.595, abs=1e-12)
    assert [(s["iteration"], s["factor"]) for s in trace["steps"]] == [
        (iteration, factor) for iteration in range(1, 6) for factor in "HW"
    ]
    for step in trace["steps"]:
        F, top, bottom = (
            (H, W.T @ V, W.T @ W @ H) if step["factor"] == "H" else (W, V @ H.T, W @ H @ H.T)
        )
        F *= top / bottom
        expected = {"numerator": top, "denominator": bottom, "value": F}
        for key, value in {**expected, "loss": ((V - W @ H) ** 2).sum()}.items():
            assert_allclose(step[key], value, rtol=0, atol=1e-12)


def test_transform_matches_by_name_and_uses_the_fits_weights(cunmf, counts):
    cunmf("fit counts.csv -k 3 --tfidf -o model")
    model = cunmf.load("model")
    np.save("new.npy", np.hstack([counts[:2, ::-1], [[50], [50]]]))
    Path("terms").write_text("\n".join("lkjihgfedcbaz"))
    done = cunmf("transform model new.npy --column-labels terms -o new")
    assert '"z"' in done.stderr
    assert_allclose(cunmf.load("new").W, model.W[:2], atol=1e-3 * model.W.max())
    assert_array_equal(cunmf.load("new").H, model.H)

    Path("terms").write_text("\n".join("lkjihgfedcbyz"))
    lacking = "transform model new.npy --column-labels terms -o lacking"
    assert re.search('"a".*--shared-only.*--absent-as-zero', cunmf(lacking, status=1).stderr)
    cunmf(f"{lacking} --shared-only --absent-as-zero", status=2)
    cunmf(f"{lacking} --absent-as-zero")
    assert "13 columns" in cunmf("transform model new.npy -o unlabelled", status=1).stderr


@pytest.mark.parametrize("flags", ["--tfidf", "--alpha-h 0.05 --alpha-w 0.01"])
def test_documents_as_columns(cunmf, counts, flags):
    np.save("V.npy", counts.T)
    np.save("new.npy", counts.T[::-1, :5])
    Path("terms").write_text("\n".join("abcdefghijkl"))
    Path("reversed").write_text("\n".join("lkjihgfedcba"))
    cunmf(f"fit V.npy -k 3 --documents columns --row-labels terms --tol 1e-7 {flags} -o model")
    assert sorted(top_terms(cunmf, "model")) == TOPICS
    cunmf("transform model new.npy --row-labels reversed -o new")
    model, new = cunmf.load("model"), cunmf.load("new")
    assert_array_equal(new.W, model.W)
    assert_allclose(new.H, model.H[:, :5], atol=5e-3 * model.H.max())
    assert table(cunmf, "new")[2].shape == (5, 3)


@pytest.mark.usefixtures("counts")
def test_epsilon_implies_multiplicative_updates(cunmf):
    cunmf("fit counts.npy -k 3 --epsilon 1e-12 -o out")
    options = cunmf.load("out").fit["options"]
    assert (options["solver"], options["epsilon"]) == ("mu", 1e-12)


def test_fixed_components_stay_as_given(cunmf, counts):
    known = np.array([[9, 7, 5, 3] + [0] * 8])
    np.savetxt("known.csv", known, delimiter=",", fmt="%d")
    cunmf("fit counts.npy -k 3 --init-h known.csv --fixed-components 1 -o out")
    assert_array_equal(cunmf.load("out").H[:1], known)


def test_a_start_is_matched_by_name_and_fixed_components_keep_theirs(cunmf, counts):
    known = [9, 7, 5, 3] + [0] * 8
    rows = [["", *"zlkjihgfedcba"], ["=first", 1, *known[::-1]]]
    Path("known.csv").write_text("\n".join(",".join(map(str, row)) for row in rows))
    fit = "fit counts.csv -k 3 --init-h known.csv --fixed-components 1 -o out"
    assert '"z"' in cunmf(fit).stderr
    assert_array_equal(cunmf.load("out").H[0], known)
    cunmf("transform out counts.csv -o new")
    assert "[=first]  a, b, c, d" in cunmf("topics new").stdout
    assert table(cunmf, "new")[0] == ["row", "'=first", "topic 2", "topic 3"]
    Path("known.csv").write_text(",a,b\nfirst,1,2")
    assert "starting H lacks 10 of the input's 12 columns" in cunmf(fit, status=1).stderr


def test_shared_terms_alone_recover_what_zeros_lose(cunmf, counts):
    cunmf("fit counts.csv -k 3 --loss kl -o model")
    np.save("part.npy", counts[:, 3:])
    Path("terms").write_text("\n".join("defghijkl"))
    for flag, share in {"--shared-only": 1, "--absent-as-zero": 3 / 24}.items():
        cunmf(f"transform model part.npy --column-labels terms {flag} -o new")
        new, model = cunmf.load("new"), cunmf.load("model")
        assert new.W[:, 0].sum() / model.W[:, 0].sum() == pytest.approx(share, rel=0.15)
        assert_array_equal(new.H, model.H)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("n,x\n2001,5\n2002,1\n2003,4\n2004,2\n", "--row-names yes or --keep n"),
        ("a;b\n1,234;2\n3;4\n", "--decimal comma"),
        ("a,b\n1,\n3,4\n", "--missing ignore"),
    ],
)
def test_a_readers_advice_names_flags(cunmf, text, advice):
    Path("V.csv").write_text(text)
    assert advice in cunmf("fit V.csv -k 1 -o out", status=1).stderr


def test_an_empty_cell_is_missing_only_on_request(cunmf):
    Path("V.csv").write_text("x,y,z\n1,2,4\n3,,12\n2,4,8\n")
    assert "line 3, column 2" in cunmf("fit V.csv -k 1 -o out", status=1).stderr
    cunmf("fit V.csv -k 1 --missing ignore -o out")
    result = cunmf.load("out")
    assert (result.W @ result.H)[1, 1] == pytest.approx(6, rel=1e-2)


def test_exports_agree_with_the_factors_and_keep_labels_as_text(cunmf, counts):
    labels = ["=1+1", "中奖", "جایزه", 'a,"b"', *map(str, range(26))]
    Path("names").write_text("\n".join(labels))
    cunmf("fit counts.csv -k 3 --row-labels names -o out")
    result = cunmf.load("out")
    assert result.labels["rows"] == labels
    mass = result.W * result.H.sum(1)
    expected = {
        "W": result.W,
        "H": result.H.T,
        "proportions": mass / mass.sum(1, keepdims=True),
        "components": result.H.T / result.H.sum(1),
        "weights": mass.sum(0, keepdims=True) / mass.sum(),
    }
    for name, values in expected.items():
        header, _, exported = table(cunmf, f"out {name}")
        assert header[1:] == ["topic 1", "topic 2", "topic 3"]
        assert_allclose(exported, values, rtol=1e-5, atol=1e-30)
    assert table(cunmf, "out")[1] == ["'=1+1", *labels[1:]]
    cunmf("export out -o out/shares.csv")
    assert Path("out/shares.csv").read_text() == cunmf("export out").stdout
    cunmf("export out W -o out/W.npy", status=2)


@pytest.fixture
def mixtures(cunmf):
    """200 documents that each mix four planted topics, saved as mixed.npy. Returns the topics."""
    random = np.random.default_rng(0)
    mixes, topics = random.dirichlet([0.2] * 4, 200), random.dirichlet([0.1] * 80, 4)
    np.save("mixed.npy", random.poisson(60 * mixes @ topics))
    return topics


@pytest.mark.parametrize("documents", ["rows", "columns"])
def test_consensus_finds_stable_topics_that_transform_can_use(cunmf, mixtures, documents):
    np.save("V.npy", np.load("mixed.npy") if documents == "rows" else np.load("mixed.npy").T)
    penalties = "--alpha-w 0.01 --alpha-h 0.01"
    cunmf(f"fit V.npy -k 4 --consensus --restarts 8 --documents {documents} {penalties} -o out")
    fit = cunmf.load("out").fit
    assert len(fit["restart_losses"]) == 8
    assert min(fit["stability"]) > 0.9
    assert cunmf("topics out").stdout.count("stability") == 4
    found = table(cunmf, "out components")[2].T
    assert (np.corrcoef(mixtures, found)[:4, 4:].max(1) > 0.95).all()
    cunmf("transform out V.npy -o again")
    assert cunmf.load("again").fit["loss"] == pytest.approx(fit["loss"], rel=1e-4)


@pytest.mark.parametrize(("documents", "factor"), [("rows", "W"), ("columns", "H")])
def test_a_transform_uses_the_prior_of_its_fit(cunmf, counts, documents, factor):
    np.save(
        "holed.npy", np.where(np.random.default_rng(0).random(counts.shape) < 0.3, np.nan, counts)
    )
    flags = f"--missing ignore --tol 1e-9 --precision f64 --documents {documents}"
    assert "learnt for missing entries" in cunmf(f"fit holed.npy -k 3 {flags} -o out").stdout
    cunmf("transform out holed.npy -o again")
    fit, again = cunmf.load("out"), cunmf.load("again")
    wanted = getattr(fit, factor)
    assert_allclose(getattr(again, factor), wanted, atol=1e-2 * wanted.max(), equal_nan=False)
    assert again.fit["prior_w"] == fit.fit["prior_w"]
    refused = cunmf("transform out holed.npy -o again --solver mu", status=2)
    assert "prior for missing entries, which the mu solver" in refused.stderr
    assert "prior" not in cunmf("fit counts.npy -k 3 -o whole").stdout
    assert "prior_w" not in cunmf.load("whole").fit


@pytest.mark.usefixtures("mixtures")
def test_rank_finds_the_planted_topics(cunmf):
    plain = cunmf("rank -k 1..4,6..8:2 mixed.npy").stdout
    assert [line.split()[0] for line in plain.splitlines()[1:7]] == list("123468")
    assert "recommended k: 4" in plain
    assert "edge" not in plain
    weighted = cunmf("rank mixed.npy -k 1..4,6..8:2 --tfidf")
    assert weighted.stdout == plain
    assert "before any weighting" in weighted.stderr
    assert "edge" in cunmf("rank mixed.npy -k 1..2").stdout


@pytest.mark.parametrize(
    "command",
    ["", "fit", "transform", "rank", "programs", "topics", "name", "report", "export", "info"],
)
def test_help_has_examples(cunmf, command):
    assert f"  cunmf {command}" in cunmf(f"{command} --help").stdout.partition("Example")[2]


def test_info_names_the_devices(cunmf):
    text = cunmf("info").stdout
    assert text.startswith(cunmf("--version").stdout)
    assert "cuda:0" in text or "no GPU" in text


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("", 2),
        ("factorize", 2),
        ("fit counts.npy -o out", 2),
        ("fit counts.npy -k 0 -o out", 2),
        ("fit counts.npy -k 2 --solver best -o out", 2),
        ("fit counts.npy -k 2 --solver cd --loss kl -o out", 2),
        ("fit counts.npy -k 2 --tol -1 -o out", 2),
        ("fit counts.npy -k 2 --trace t --device cpu -o out", 2),
        ("rank counts.npy -k 5..2", 2),
        ("fit absent.npy -k 2 -o out", 1),
        ("fit counts.npy -k 2 --row-labels counts.csv -o out", 1),
        ("fit counts.npy -k 2 --init-w counts.npy --init-h counts.npy -o out", 1),
        ("topics .", 1),
        ("fit absent.npy -k 2 -o counts.csv/out", 3),
    ],
)
@pytest.mark.usefixtures("counts")
def test_exit_codes_tell_usage_from_data(cunmf, arguments, status):
    assert cunmf(arguments, status=status).stderr
    assert sorted(path.name for path in Path().iterdir()) == ["counts.csv", "counts.npy"]
