from itertools import combinations, product

import numpy as np
import pytest
from matplotlib import style
from matplotlib.backends.backend_agg import FigureCanvasAgg

from dashboards import drawing
from dashboards.figures import Figure, Grid, Looks, Mosaic, Plot, Series, look
from dashboards.lettering import fit
from tests.dashboards import make

FLAGS = list(product([0, 1], repeat=3))


def lettering(drawn):
    texts = list(drawn.texts)
    for axes in drawn.axes:
        if axes.axison:
            texts.append(axes.title)
            for axis in (axes.xaxis, axes.yaxis):
                low, high = axis.get_view_interval()
                ticks = zip(axis.get_majorticklocs(), axis.get_majorticklabels(), strict=False)
                texts += [axis.label, *(text for at, text in ticks if low <= at <= high)]
    return [text for text in texts if text.get_text()]


@pytest.mark.filterwarnings("error::UserWarning")
def test_text_stays_on_the_sheet_and_overlaps_nothing():
    paper = make.shown(make.paper(dataset="cbcl", r=range(25, 251, 25)))[2]
    rows = make.grid(r=[4, 8], **{make.ODD[6]: make.ODD, "loss": ["l1", "huber"]})
    rows += make.search("a", [0.3, 0.6, 0.5], ("s_w", "s_h"), algorithm="modnmf", r=4)
    landscapes = [make.shown(make.study(own))[2] for own in (rows[:-4], rows[-4:])]
    figures = [f for own in landscapes for n, f in own.items() if n[:4] in ("impo", "heat", "para")]
    assert len(figures) == 6
    for figure in [
        *figures,
        *make.shown(make.odd())[2].values(),
        paper["figure-01"],
        paper["figure-07"],
    ]:
        with style.context(drawing._STYLE):
            drawn = drawing.draw(figure).figure
            renderer = FigureCanvasAgg(drawn).get_renderer()
            drawn.draw(renderer)
            boxes = {text: text.get_window_extent(renderer) for text in lettering(drawn)}
        panels = [axes.get_window_extent(renderer).padded(-1) for axes in drawn.axes]
        sheet = drawn.bbox
        assert drawn.get_figwidth() <= 7, figure.name
        for text, box in boxes.items():
            assert sheet.contains(*box.min), (figure.name, text)
            assert sheet.contains(*box.max), (figure.name, text)
            assert not box.count_overlaps(panels), (figure.name, text)
        for a, b in combinations(boxes, 2):
            parallel = a.get_rotation() == b.get_rotation() == 40  # Only their boxes overlap.
            assert parallel or not boxes[a].overlaps(boxes[b]), (figure.name, a, b)


def test_bases_of_unlike_features_are_drawn_at_one_size():
    halves = np.array([[0.0, 1.0]])[..., None]
    body = Mosaic([("grey", [np.zeros((6, 4, 3))]), ("gradients", [halves])])
    grey, gradients = drawing.draw(Figure("", "", "", body)).figure.axes
    assert grey.bbox.size == pytest.approx(gradients.bbox.size)
    assert gradients.images[0].get_array()[0, :2, 0].tolist() == [0, 255]


@pytest.mark.parametrize(
    "names",
    [
        [f"my_nmf r=100 a=True b=True lam={x} c=False d=False with euclidean" for x in (1, 10)],
        [f"nmf a={a} tol=0.001 b={b} max_iter=1000 c={c} with arc" for a, b, c in FLAGS],
        [f"holidays/2019/summer/IMG_{x}_edited_by_ann_final.jpg" for x in (1041, 1042, 2041)],
    ],
)
def test_long_labels_keep_the_part_that_differs(names):
    short = [text.replace("\n", " ") for text in fit(names, 2, 1)]
    assert len(set(short)) == len(names)
    assert max(map(len, short)) <= 32


def test_a_name_has_one_look_and_a_look_one_name():
    looks = Looks()
    first, many = looks.of(["mine", "arc"]), looks.of(["mine", *map(str, range(400))])
    assert first == {"mine": many["mine"], "arc": looks.of(["arc"])["arc"]}
    assert len({*many.values(), first["arc"]}) == 402
    assert len({each.colour for each in looks.of(["7", *"abcdefghij"]).values()}) == 11


def test_rates_share_one_linear_scale_and_decades_get_a_logarithmic_one():
    def plot(x_label, x, y):
        return Plot("", x_label, "rate", [Series(np.array(x), np.array(y), look(0))], "x")

    body = Grid([plot("r", [8, 16], [0.001, 0.2]), plot("C", [1e-3, 1], [0.8, 0.9])])
    left, right = drawing.draw(Figure("", "", "", body)).figure.axes
    assert (left.get_xscale(), right.get_xscale(), left.get_yscale()) == ("linear", "log", "linear")
    assert left.get_ylim() == right.get_ylim()
    assert left.get_ylim()[0] < 0.001 < 0.9 < left.get_ylim()[1]
