"""Plots that go on a page: axes, names, colours and a choice of components."""

import io
import warnings
from xml.etree import ElementTree

import matplotlib.pyplot as plt
import numpy as np

import cunmf

plt.switch_backend("agg")


def test_control_characters_in_labels_are_drawn_as_spaces():
    labels = ["a\0b", "c\x1bd\n", "e\tf\x85"]
    result = cunmf.Factorization(W=np.eye(3), H=np.eye(3), row_labels=labels, column_labels=labels)
    for figure in cunmf.plot.top_terms(result), cunmf.plot.proportions(result):
        picture = io.BytesIO()
        with warnings.catch_warnings(action="error"):
            figure.savefig(picture, format="svg")
        assert ElementTree.fromstring(picture.getvalue()).tag.endswith("svg")
        assert figure.axes[0].get_yticklabels()[0].get_text() == "a b"
        plt.close(figure)
