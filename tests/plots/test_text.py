"""The user's text appears as written."""

import matplotlib.pyplot as plt
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from course_utils import plots
from course_utils.plots import text

# matplotlib 3.10.0, which Colab has, calls deprecated functions of pyparsing.
pytestmark = pytest.mark.filterwarnings("error", "ignore::pyparsing.PyparsingDeprecationWarning")


@settings(max_examples=8)
@given(st.text("$_^{}&%a ", min_size=1, max_size=10))
@example("from $5 to_$10")
@example("_first")
def test_any_text_renders_and_keeps_its_legend_entry(name):
    ax = plots.losses({name: [2, 1], "other": [3, 1]}, title=name)
    plots.label(ax, x=name, y=name)
    ax.figure.canvas.draw()
    assert ax.get_title() == ax.get_xlabel() == ax.get_ylabel() == name
    assert not ax.title.get_parse_math()
    entries = [entry.get_text().replace(r"\$", "$") for entry in ax.get_legend().get_texts()]
    assert entries == [name, "other"]
    plt.close(ax.figure)


def test_legend_lists_labeled_artists_only():
    ax = plots.figure()[1]
    ax.plot([1, 2])
    ax.scatter([1], [2], label="points")
    ax.bar([1, 2], [3, 4], label="bars")
    ax.errorbar([1], [2], 0.5)
    plots.legend(ax)
    assert [entry.get_text() for entry in ax.get_legend().get_texts()] == ["points", "bars"]


def test_hangul_uses_an_installed_fallback_font(monkeypatch):
    monkeypatch.setattr(text, "get_font_names", lambda: ["DejaVu Sans", "NanumGothic"])
    ax = plots.losses({"손실": [2, 1]}, title="제목")
    plots.label(ax, x="단계")
    plots.name_axes(ax, "넓이", "가격")
    for element in (ax.title, ax.xaxis.label, ax.yaxis.label, *ax.get_legend().get_texts()):
        assert element.get_fontfamily()[1] == "NanumGothic"
    plots.label(ax, "condition number κ")
    assert ax.title.get_fontweight() == "bold"
