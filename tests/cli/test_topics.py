"""topics, name and report."""

import json
import re
import shutil
import subprocess
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pytest

HOSTILE = [
    "<script>alert(1)</script>",
    "<img src=x onerror=alert(1)>",
    "</table></section>&amp;",
    "<!--",
    "'quoted' \"twice\" {}",
    "主题",
    "واژه",
]
# Reads the page as the browser has laid it out.
INSPECTOR = """<iframe src="out/report.html" width="1000" height="800"></iframe><pre></pre><script>
onload = () => {
  const page = frames[0].document, all = (query) => [...page.querySelectorAll(query)];
  const texts = (query) => all(query).map((node) => node.innerText);
  document.querySelector("pre").textContent = encodeURIComponent(JSON.stringify({
    title: page.title, headings: texts("h2"), topics: texts("h3"),
    terms: texts(".terms bdi"), documents: texts(".documents bdi"),
    foreign: all("script, img, link, iframe, [src], [href]:not([href^='#'])").length,
    links: all("a").map((link) => page.querySelector(link.hash).tagName),
    bars: all("section:first-child .bar div").map((bar) => bar.getBoundingClientRect().width),
    drawn: all(".stack path, polyline").map((shape) => shape.getBoundingClientRect().width),
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
  }));
};</script>"""


def leaders(cunmf, flags):
    return [line.split()[-1] for line in cunmf(f"topics {flags} -n 1").stdout.splitlines()]


@pytest.mark.parametrize("loss", ["frobenius", "kl"])
@pytest.mark.parametrize("name", ["pbmc/counts.npz", "kos/docword.kos.txt.gz"])
def test_no_term_leads_two_real_topics(cunmf, data, name, loss):
    cunmf(f"fit {{}} -k 10 --loss {loss} -o out", data / name)
    assert len(set(leaders(cunmf, "out"))) == 10
    result = cunmf.load("out")
    terms = result.labels["columns"] if result.labels else range(1, result.H.shape[1] + 1)
    heaviest = [str(terms[term]) for term in result.H.argmax(axis=1)]
    assert leaders(cunmf, "out --by weight") == heaviest
    print(name, loss, "most topics led by one term, by weight:", max(map(heaviest.count, heaviest)))


def test_real_documents_that_stand_for_a_topic_are_no_stubs(cunmf, data):
    cunmf("fit {} -k 20 --tfidf -o out", data / "20news/counts.mtx.gz")
    (lengths,) = np.load("out/document_lengths.npy")
    listed = re.findall(r"%  row (\d+)", cunmf("topics out --examples 5").stdout)
    best = lengths[np.array(listed, int) - 1]
    result = cunmf.load("out")
    amounts = result.W * result.H.sum(axis=1)
    shares = amounts / np.maximum(amounts.sum(axis=1, keepdims=True), 1e-30)
    purest = lengths[np.argsort(-shares, axis=0, kind="stable")[:5]]
    print("median and least length:", np.median(best), best.min(), "purest:", np.median(purest))
    assert (len(best), lengths.sum()) == (100, 1_050_229)
    assert best.min() >= 10
    assert np.median(best) > 4 * np.median(purest)


@pytest.mark.parametrize("documents", ["rows", "columns"])
def test_coherence_and_examples_follow_names_and_axes(cunmf, counts, documents):
    def save(path, terms):
        cells = np.array([["", *"abcdefghijkl"]] + [[f"d{i}", *r] for i, r in enumerate(counts)])
        cells = cells[:, [0, *terms]]
        np.savetxt(path, cells if documents == "rows" else cells.T, "%s", ",")

    save("V.csv", range(1, 13))
    save("other.csv", range(8, 0, -1))
    cunmf(f"fit V.csv -k 3 --documents {documents} -o out")
    lines = cunmf("topics out other.csv -n 4 --examples 1").stdout.splitlines()
    assert [re.search(r"coherence +(\S+)", line)[1] for line in lines[::2]] == ["1.00", "1.00", "-"]
    assert [int(line.split("%  d")[1]) % 3 for line in lines[1::2]] == [0, 1, 2]


@pytest.mark.usefixtures("counts")
def test_names_stay_with_the_model(cunmf):
    cunmf("fit counts.csv -k 3 --tfidf -o out")
    before = {path: path.read_bytes() for path in Path("out").iterdir()}
    cunmf("name out 1=first {}", "3==x, y")
    cunmf("transform out counts.csv -o new")
    assert cunmf("export new").stdout.startswith('row,"first",topic 2,"\'=x, y"\n')
    assert "[first]" in cunmf("topics new").stdout
    for bad in ["2=first", "4=a", "0=a", "a", "1"]:
        cunmf(f"name out {bad}", status=2)
    cunmf("name out 1= 3=")
    assert {path: path.read_bytes() for path in Path("out").iterdir()} == before


@pytest.mark.usefixtures("counts")
def test_a_report_replaces_only_a_report_unless_told(cunmf):
    cunmf("fit counts.csv -k 3 -o out")
    assert cunmf("report out").stdout == "out/report.html\n"
    assert "Coherence" not in Path("out/report.html").read_text()
    cunmf("report out counts.npy")
    assert "Coherence" in Path("out/report.html").read_text()
    Path("out/report.html").write_text("mine")
    assert "-o" in cunmf("report out", status=3).stderr
    assert Path("out/report.html").read_text() == "mine"
    for file in ["counts.csv", "counts.npy", "out/H.npy"]:
        cunmf(f"report out counts.npy -o {file}", status=2)


def test_a_report_in_a_browser(cunmf, counts):
    browser = shutil.which("chromium")
    if browser is None:
        pytest.skip("there is no chromium")
    terms = [*HOSTILE, "tab\there", "x" * 200, *"jkl"]
    Path("terms.txt").write_text("\n".join(terms), "utf-8")
    Path("documents.txt").write_text(f"{HOSTILE[1]}\n" * len(counts))
    shutil.copy("counts.npy", "<i>&lt;.npy")
    cunmf("fit <i>&lt;.npy -k 3 --column-labels terms.txt --row-labels documents.txt -o out")
    cunmf("name out {}", f"2={HOSTILE[0]}")
    cunmf("report out counts.npy -n 4")
    Path("inspector.html").write_text(INSPECTOR)
    # It opens these two files, and can look up no host.
    flags = "--headless --no-sandbox --disable-gpu --allow-file-access-from-files --dump-dom"
    offline = ["--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"]
    here = Path.cwd()
    line = [browser, *flags.split(), *offline, f"--user-data-dir={here / 'profile'}"]
    dom = subprocess.run(
        [*line, (here / "inspector.html").as_uri()], capture_output=True, check=True, timeout=120
    ).stdout.decode()
    page = json.loads(unquote(re.search("<pre>(.+?)</pre>", dom)[1]))
    assert page["title"] == "3 topics of <i>&lt;.npy"
    assert page["headings"] == ["Topics", "Proportions", "Terms and documents", "Convergence"]
    assert page["topics"] == ["Topic 1", f"2. {HOSTILE[0]}", "Topic 3"]
    assert page["terms"] == [term.replace("\t", " ") for term in terms]
    assert page["documents"] == [HOSTILE[1]] * 15
    assert (page["foreign"], page["overflow"], page["links"]) == (0, 0, ["SECTION"] * 3)
    bars = np.array(page["bars"])
    assert bars / bars[0] == pytest.approx([1, 7 / 9, 5 / 9, 3 / 9], abs=0.1)
    assert min(page["drawn"][:4]) > 100
    assert len(page["drawn"]) >= 4
