"""Users' text stays text in a plot."""

import matplotlib as mpl
import pytest
from matplotlib import font_manager
from matplotlib.text import Text

from dsi_pyro import plots
from dsi_pyro.diagnostics.plots.text import shorten, shorten_name


def drawn(fit, features):
    for ax in (
        plots.values(fit),
        plots.transitions(fit),
        plots.domain_path(fit, 0, features),
        plots.confusion(fit, features, most=5),
    ):
        ax.figure.draw_without_rendering()
        yield ax.findobj(Text)


def test_dollars_are_not_mathematics(worded):
    for texts in drawn(*worded("$5 to $10")):
        priced = [text for text in texts if "$5 to $10" in text.get_text()]
        assert priced
        assert not any(text.get_parse_math() for text in priced)


def test_numbers_on_the_axes_keep_the_users_mathematics(hmm_fit):
    with mpl.rc_context({"axes.formatter.use_mathtext": True}):
        ax = plots.elbo(hmm_fit)
        ax.figure.draw_without_rendering()
        assert all(label.get_parse_math() for label in ax.get_yticklabels())


@pytest.mark.filterwarnings("error:Glyph")
def test_chinese_is_drawn_in_an_installed_font(worded):
    installed = " ".join(font_manager.findSystemFonts()).lower()
    if not any(name in installed for name in ("wqy", "cjk", "hiragino", "msyh")):
        pytest.skip("no Chinese font is installed")
    for texts in drawn(*worded("北京烤鸭")):
        assert any("北京烤鸭" in text.get_text() for text in texts)


@pytest.mark.parametrize(
    ("text", "short"),
    [
        ("ten letter", "ten letter"),
        ("eleven long", "eleven lo…"),
        ("北京烤鸭北京烤鸭", "北京烤鸭…"),
        ("two\nlines\x00", "two lines"),
        ("", ""),
    ],
)
def test_labels_are_one_line_of_a_given_width(text, short):
    assert shorten(text, 10) == short


def test_a_long_name_keeps_both_ends():
    assert shorten_name("visit to the animal clinic date", 18) == "visit…clinic date"
    assert shorten_name("clinic date", 18) == "clinic date"
