"""Plots that go on a page: axes, names, colours and a choice of components."""

import io
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from helpers import B, assert_close
from matplotlib.colors import to_rgba
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline

import cunmf
from cunmf import plot

plt.switch_backend("agg")

W = np.array([[3.0, 1, 0], [0, 2, 2], [1, 0, 0], [0, 0, 0], [0, 1, 9]])
RESULT = cunmf.Factorization(W=W, H=np.eye(3), component_labels=["", "_$b", ""])
GROUPS = [10, 2, 10, 10, 2]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


@pytest.fixture(scope="module")
def agreed():
    return cunmf.consensus(B, 3, n_init=6, random_state=0, outlier_threshold=2)


def texts(labels):
    return [label.get_text() for label in labels]


def test_labels_are_text_whatever_they_hold():
    labels = ["a\0b", "c\x1bd\n$^$", "e\tf\x85"]
    result = cunmf.Factorization(W=np.eye(3), H=np.eye(3), row_labels=labels, column_labels=labels)
    result = result.with_names(labels)
    for figure in [
        plot.top_terms(result),
        plot.proportions(result),
        plot.stacked(result, groups=labels),
        plot.group_means(result, groups=labels),
        plot.spectra(result, xlabel=labels[1]),
    ]:
        picture = io.BytesIO()
        with plt.rc_context({"svg.fonttype": "none"}):
            figure.savefig(picture, format="svg")
        assert "c d $^$" in "".join(ElementTree.fromstring(picture.getvalue()).itertext())


def test_every_plot_fits_a_page_or_draws_where_it_is_told(agreed):
    survey = cunmf.select_rank(B, range(1, 6), n_init=1)
    groups = np.arange(30) % 2
    style = dict(plt.rcParams)
    for draw, panels in [
        (lambda **ax: plot.top_terms(agreed, **ax), 3),
        (lambda **ax: plot.images(agreed, (4, 5), **ax), 3),
        (lambda **ax: plot.spectra(agreed, **ax), 3),
        (lambda **ax: plot.proportions(agreed, **ax), 1),
        (lambda **ax: plot.stacked(agreed, groups=groups, **ax), 1),
        (lambda **ax: plot.group_means(agreed, groups=groups, **ax), 1),
        (lambda **ax: plot.convergence(cunmf.NMF(2).fit(B), **ax), 2),
        (lambda **ax: plot.ranks(survey, **ax), 3),
        (lambda **ax: plot.distances(agreed, **ax), 1),
        (lambda **ax: plot.clustergram(agreed, **ax), 1),
    ]:
        assert draw().get_figwidth() <= 7
        figure, axes = plt.subplots(1, 4)
        assert draw(ax=axes[1:]) is figure
        assert [axis.has_data() for axis in axes] == [False] + [at < panels for at in range(3)]
        figure, (top, bottom) = plt.subplots(2)
        draw(ax=bottom)
        drawn = [axis for axis in figure.axes if axis.has_data()]
        assert len(drawn) >= panels
        assert all(axis.get_position().y1 < top.get_position().y0 for axis in drawn)
        plt.close("all")
    assert dict(plt.rcParams) == style
    with pytest.raises(cunmf.InvalidOption, match="3 panels"):
        plot.top_terms(agreed, ax=plt.subplots(2)[1])


def test_components_names_and_colours_are_chosen_alike_everywhere():
    look = {"components": [3, "_$b"], "names": {3: "last"}, "colors": ["red", "blue"]}
    panels = plot.top_terms(RESULT, **look).axes
    assert [panel.get_title("right") for panel in panels] == ["last (58%)", "_$b (21%)"]
    assert [panel.patches[0].get_facecolor() for panel in panels] == [to_rgba("r"), to_rgba("b")]
    legend = plot.stacked(RESULT, **look).axes[0].get_legend()
    assert texts(legend.get_texts()) == ["last", "_$b", "The others"]
    assert legend.legend_handles[1].get_facecolor() == to_rgba("b")
    assert texts(plot.proportions(RESULT, **look).axes[0].get_xticklabels()) == ["last", "_$b"]
    alone = plot.spectra(RESULT, components=3).axes[0].lines[0].get_color()
    assert plot.stacked(RESULT).axes[0].get_legend().legend_handles[2].get_facecolor() == alone
    for bad in [{"components": [0]}, {"components": [1, 1]}, {"colors": ["red", "blue"]}]:
        with pytest.raises(cunmf.InvalidOption, match="component"):
            plot.top_terms(RESULT, **bad)


def test_stacks_hold_each_groups_proportions():
    (panel,) = plot.stacked(RESULT, groups=GROUPS).axes
    assert texts(panel.get_xticklabels()) == ["2", "10"]
    tops = [list(patch.get_data().values) for patch in panel.patches]
    assert tops == [[1, 1], [0.5, 0.1], [0, 0], [1, 1, 0], [1, 1, 0], [1, 0.75, 0]]
    (panel,) = plot.group_means(RESULT, groups=pd.Categorical(GROUPS, [7, 10, 2])).axes
    assert texts(panel.get_yticklabels()) == ["10", "2"]
    widths = [[bar.get_width() for bar in bars] for bars in panel.containers]
    assert_close(widths, [[0.875, 0], [0.125, 0.3], [0, 0.7]], 1e-12)


def test_a_clustergram_has_a_dark_square_for_each_cluster(agreed):
    panel, _ = plot.clustergram(agreed, names={2: "b"}).axes
    assert texts(panel.get_yticklabels()) == ["1", "b", "3"]
    same = np.equal.outer(np.sort(agreed.clusters), np.sort(agreed.clusters))
    apart = panel.images[0].get_array()
    assert apart[same].max() < 0.1 < apart[~same].min()
    with pytest.raises(cunmf.InvalidOption, match="consensus"):
        plot.clustergram(RESULT)


def test_a_pipeline_brings_its_words_and_takes_raw_documents():
    documents = ["cat cat dog", "cat dog cat cat", "sun sun moon", "sun moon sun sun sun"]
    inner = make_pipeline(CountVectorizer(), cunmf.NMF(2))
    for pipeline in inner, make_pipeline(inner, LogisticRegression()):
        pipeline.fit(documents, [0, 0, 1, 1])
        leaders = [texts(panel.get_yticklabels())[0] for panel in plot.top_terms(pipeline).axes]
        assert leaders == ["sun", "cat"]
        picture = plot.proportions(pipeline, documents).axes[0].images[0].get_array()
        assert_close(picture, [[1, 0], [1, 0], [0, 1], [0, 1]], 1e-3)
        with pytest.raises(cunmf.InvalidOption, match="keeps no W"):
            plot.stacked(pipeline)
