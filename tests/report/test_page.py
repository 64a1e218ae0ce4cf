import base64
import re

import pytest

from latml.report import Figure, Flag, Listing, Page, Section, Table, Verdict, drawing, style_of

MARKUP = '<b id="x">a & b</b>'


def labelled_figure(text):
    with drawing() as (figure, axes):
        ax = axes[0, 0]
        ax.plot([1, 2], [1, 300], **style_of(0, text))
        ax.set(title=text, xlabel=text, yscale="log")
        ax.set_xticks([1, 2], [text, text])
        ax.legend()
    return figure


def test_text_stays_text_in_every_item():
    items = [
        MARKUP,
        Verdict(MARKUP, MARKUP, MARKUP),
        Flag(MARKUP, MARKUP),
        Table(MARKUP, [MARKUP], [[MARKUP]], MARKUP),
        Listing(MARKUP, MARKUP),
        Figure(MARKUP, MARKUP, labelled_figure(MARKUP)),
    ]
    html = Page(MARKUP, [Section(MARKUP, items)], MARKUP).html()
    assert "<b " not in html
    assert "&lt;b id=" in html


@pytest.mark.parametrize("text", [r"$\nonsense{$", "_hidden"])
def test_labels_are_drawn_as_typed(text):
    figure = labelled_figure(text)
    uri = Figure("f", "", figure).data_uri()
    assert "mathdefault" not in base64.b64decode(uri.split(",")[1]).decode()
    assert [t.get_text().strip() for t in figure.axes[0].get_legend().get_texts()] == [text]


def test_each_figure_gets_its_own_pdf_inside_the_folder(tmp_path):
    items = [Figure(name, "", labelled_figure("x")) for name in ("../a/b", "a b")]
    path = Page("t", [Section("s", items), Section("empty", [])]).save(tmp_path / "out")
    pdfs = sorted(tmp_path.rglob("*.pdf"))
    assert [p.parent for p in pdfs] == [tmp_path / "out" / "figures"] * 2
    assert all(p.read_bytes().startswith(b"%PDF") for p in pdfs)
    html = path.read_text(encoding="utf-8")
    assert "empty" not in html
    assert all(
        link.startswith(("data:", "#")) for link in re.findall(r'(?:src|href)="(.*?)"', html)
    )


@pytest.mark.parametrize("span", [(3300, 47_000), (0.019, 0.024), (0.02, 0.07), (1, 1e6), (2, 300)])
def test_a_logarithmic_axis_has_a_few_ticks_that_do_not_touch(span):
    with drawing() as (figure, axes):
        axes[0, 0].plot(span, [0, 1])
        axes[0, 0].set_xscale("log")
    figure.draw_without_rendering()
    low, high = axes[0, 0].get_xlim()
    labels = axes[0, 0].get_xticklabels(which="both")
    shown = [each for each in labels if each.get_text() and low <= each.get_position()[0] <= high]
    boxes = [each.get_window_extent() for each in shown]
    assert len(boxes) >= 2 and all(box.count_overlaps(boxes) == 1 for box in boxes)
