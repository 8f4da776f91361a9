"""From a file to a picture: read, load, plot and the tutorial."""

import gzip
import io
import signal

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse
from helpers import HERE, B, C, S, assert_close, data, error, run, run_script

import cunmf

plt.switch_backend("agg")

TERMS = ["$5 or $^", "=sum", *(f"term {j}" for j in range(2, 20))]
FRAME = pd.DataFrame(C, index=[f"document {i}" for i in range(30)], columns=TERMS)


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module", params=["rows", "columns"])
def folder(request, tmp_path_factory):
    place = tmp_path_factory.mktemp("result")
    (FRAME if request.param == "rows" else FRAME.T).to_csv(place / "counts.csv")
    command = ["fit", place / "counts.csv", "-k", 3, "--documents", request.param]
    run("-m", "cunmf", *command, "-o", place / "out")
    return place / "out"


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.mtx", lambda path: scipy.io.mmwrite(path, S)),
        ("a.npz", lambda path: scipy.sparse.save_npz(path, S.tocsc())),
        ("a.npy", lambda path: np.save(path, np.asfortranarray(C, np.uint8))),
        ("a.tsv", lambda path: FRAME.to_csv(path, sep="\t")),
    ],
)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_read(tmp_path, name, write, dtype):
    write(tmp_path / name)
    X = cunmf.read(tmp_path / name, dtype=dtype).X
    assert X.dtype == dtype
    assert scipy.sparse.issparse(X) == name.endswith(("mtx", "npz"))
    assert np.array_equal(X.toarray() if scipy.sparse.issparse(X) else X, C)


def test_labels_are_read_and_reach_the_model(tmp_path):
    (tmp_path / "a.csv").write_text(",主题,واژه\nfirst,1,0\nsecond,4,0\n", "utf-8")
    dataset = cunmf.read(tmp_path / "a.csv")
    assert dataset.row_labels == ["first", "second"]
    assert list(cunmf.NMF(1).fit(dataset).feature_names_in_) == ["主题", "واژه"]
    (tmp_path / "terms.txt").write_text("x\ny\n")
    relabelled = cunmf.read(tmp_path / "a.csv", column_labels=tmp_path / "terms.txt")
    assert relabelled.column_labels == ["x", "y"]


def test_a_readers_advice_is_in_pythons_terms(tmp_path):
    (tmp_path / "a.csv").write_text("a,b\n1,\n3,4\n")
    with pytest.raises(cunmf.InvalidInput, match=r"line 2.*missing='ignore'"):
        cunmf.read(tmp_path / "a.csv")
    assert np.isnan(cunmf.read(tmp_path / "a.csv", missing="ignore").X[0, 1])
    (tmp_path / "a.csv").write_text("a;b\n1,234;2\n3;4\n")
    with pytest.raises(cunmf.InvalidInput, match="pass decimal=','"):
        cunmf.read(tmp_path / "a.csv")
    (tmp_path / "a.csv").write_text("a,b\n--header yes,1\n3,4\n5,6\n")
    with pytest.raises(cunmf.InvalidInput, match=r'"--header yes".*row_names=True'):
        cunmf.read(tmp_path / "a.csv")
    with pytest.raises(cunmf.InvalidInput, match=r"absent\.mtx"):
        cunmf.read(tmp_path / "absent.mtx")


def test_the_flags_for_tables_are_keywords(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("a,Länge,b,Total\n1,7,2,10\n3,1,4,8\n", "cp1252")
    with pytest.raises(cunmf.InvalidInput, match='encoding="cp1252"'):
        cunmf.read(path)
    with pytest.raises(cunmf.InvalidInput, match=r'drop=\["Total"\] or keep=\["Total"\]'):
        cunmf.read(path, encoding="cp1252")
    assert cunmf.read(path, encoding="cp1252", drop=["Total", "a"]).column_labels == ["Länge", "b"]
    assert cunmf.read(path, encoding="cp1252", keep="Total").shape == (2, 4)
    with pytest.raises(cunmf.InvalidOption, match="drop must be a name; got 1"):
        cunmf.read(path, drop=1)
    path.write_text("a,x,1\na,y,2\nb,x,3\n")
    with pytest.raises(cunmf.InvalidInput, match="long=True"):
        cunmf.read(path)
    assert cunmf.read(path, long=True).X.toarray().tolist() == [[1, 2], [3, 0]]


@pytest.mark.parametrize("rows", [6, 50, 400])
@pytest.mark.parametrize("columns", [4, 12])
def test_ordinary_tables_raise_no_alarm(tmp_path, rows, columns):
    random = np.random.default_rng(rows + columns)
    shape = rows, columns
    peaks = np.linspace(0, 1, rows)[:, None] - random.random(columns)
    counts = random.negative_binomial(2, 1 / (1 + random.lognormal(3, 2, (rows, 1))), shape)
    spectra, answers = np.exp(-30 * peaks**2), random.integers(1, 6, shape)
    for V in counts, spectra, spectra.T, answers, random.poisson(0.5, shape):
        frame = pd.DataFrame(V).add_prefix("s").add_prefix("r", axis=0)
        for index in True, False:
            frame.to_csv(tmp_path / "a.csv", index=index)
            assert np.array_equal(cunmf.read(tmp_path / "a.csv").X, V)


def test_read_sees_ctrl_c(tmp_path):
    """An alarm interrupts it long before it would come to the fault at the file's end."""
    path = tmp_path / "a.csv.gz"
    path.write_bytes(gzip.compress(b"1,0,2,0,7\n" * 100_000) * 1000 + b"fault")
    before = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.1)
        with pytest.raises(KeyboardInterrupt) as raised:
            cunmf.read(path, dtype="float32")
    finally:
        signal.signal(signal.SIGALRM, before)
    assert raised.value.__context__ is None


@pytest.mark.parametrize(
    ("name", "shape"), [("10x/v3", (1107, 507)), ("kos/docword.kos.txt.gz", (3430, 6906))]
)
def test_real_files(name, shape):
    dataset = cunmf.read(data(name))
    assert dataset.shape == shape
    assert dataset.X.indices.dtype == np.int32


def test_load(folder):
    result = cunmf.load(folder).by_documents()
    assert (result.row_labels, result.column_labels) == (list(FRAME.index), TERMS)
    assert result.report["relative_error"] == pytest.approx(error(C, result.W, result.H), rel=1e-4)
    printed = run("-m", "cunmf", "topics", folder)
    for number, terms in enumerate(cunmf.load(folder).top_terms(3), 1):
        (line,) = (line for line in printed.splitlines() if line.startswith(f"topic {number} "))
        assert ", ".join(name for name, _ in terms) in line
    with pytest.raises(cunmf.InvalidInput, match="not a cunmf result"):
        cunmf.load(folder.parent)


def drawn(figure):
    figure.savefig(io.BytesIO(), format="png", dpi=30)
    return figure.axes


def test_plots_of_a_folder_and_of_an_estimator(folder):
    model = cunmf.NMF(3)
    fitted = model.fit_transform(FRAME), model.components_
    stored = cunmf.load(folder).by_documents()
    for source, X, (W, H) in (folder, None, (stored.W, stored.H)), (model, FRAME, fitted):
        heaviest = np.argmax(W.sum(0) * H.sum(1))
        profile = H[heaviest] / H[heaviest].sum()

        first, _, _ = drawn(cunmf.plot.top_terms(source, count=20, by="weight"))
        assert first.get_title("right").startswith(f"Topic {heaviest + 1} ")
        assert first.get_yticklabels()[0].get_text() == TERMS[profile.argmax()]
        assert first.patches[0].get_width() == pytest.approx(profile.max())

        panel, _ = drawn(cunmf.plot.proportions(source, X))
        rows = [FRAME.index.get_loc(label.get_text()) for label in panel.get_yticklabels()]
        parts = W[rows] * H.sum(1)
        assert_close(panel.images[0].get_array(), parts / parts.sum(1)[:, None], 1e-2)

        image = drawn(cunmf.plot.images(source, (4, 5)))[0].images[0]
        assert_close(image.get_array(), profile.reshape(4, 5), 1e-5)
        assert_close(drawn(cunmf.plot.spectra(source))[0].lines[0].get_ydata(), profile, 1e-5)
        losses = drawn(cunmf.plot.convergence(source))[0].lines[0].get_ydata()
        assert losses[-1] == pytest.approx(np.sum((C - W @ H) ** 2), rel=1e-3)


def test_groups_are_kept_together():
    W = np.tile([[1.0, 0], [0, 1], [0, 1]], (300, 1))
    result = cunmf.Factorization(W=W, H=np.eye(2))
    panel, _ = drawn(cunmf.plot.proportions(result, groups=["y", "x", "x"] * 300))
    assert [label.get_text() for label in panel.get_yticklabels()] == ["x", "y"]
    assert list(panel.get_yticks()) == [299.5, 749.5]
    assert panel.images[0].get_array()[:, 0].mean() == pytest.approx(1 / 3)


def test_plots_of_surveys():
    survey = cunmf.select_rank(C, range(1, 6))
    held_out, _, _ = drawn(cunmf.plot.ranks(survey))
    assert np.array_equal(held_out.lines[0].get_ydata(), survey.table["held_out"])
    (panel,) = drawn(cunmf.plot.distances(cunmf.consensus(B, 3, n_init=5)))
    assert sum(bar.get_height() for bar in panel.patches) == 15


@pytest.mark.parametrize(
    ("plot", "arguments", "message"),
    [
        ("top_terms", [["one"]], "1 labels for 20 terms"),
        ("proportions", [], "keeps no W"),
        ("proportions", [B, ["x"]], "1 group labels for 30"),
        ("images", [(3, 3)], "9 pixels"),
        ("spectra", [[1, 2]], "2 positions for 20"),
    ],
)
def test_a_plot_names_what_does_not_fit(plot, arguments, message):
    with pytest.raises(ValueError, match=message):
        getattr(cunmf.plot, plot)(cunmf.NMF(3).fit(B), *arguments)


def test_matplotlib_is_optional():
    printed = run_script("""
        import sys
        sys.modules["matplotlib"] = None
        import cunmf
        try:
            cunmf.plot
        except ImportError as error:
            print(error)
    """)
    assert "pip install matplotlib" in printed


def test_the_tutorial(tmp_path):
    printed = run(HERE.parents[1] / "docs/run_tutorial.py", tmp_path)
    assert "recommended k" in printed
    assert "'loop'" in printed.splitlines()[-1]
    topics = [{name for name, _ in top} for top in cunmf.load(tmp_path / "topics").top_terms()]
    assert any({"xml", "element"} <= topic for topic in topics)
    assert plt.imread(tmp_path / "topics.png").std() > 0.05
