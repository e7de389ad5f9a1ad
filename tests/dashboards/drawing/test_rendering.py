import gc

import pytest

from dashboards.drawing import layout, rendering
from tests.dashboards import make


@pytest.fixture
def renderer(monkeypatch):
    monkeypatch.setattr(rendering, "cores", lambda: 2)
    with rendering.Renderer() as renderer:
        renderer.prepare(5)
        yield renderer
    assert [helper.poll() is not None for helper in renderer._helpers] == [True]
    assert gc.isenabled()


@pytest.fixture(scope="module")
def figure():
    return make.shown(make.study(make.grid(r=4)))[2]["convergence"]


def test_a_helper_draws_the_same_files(renderer, figure, tmp_path_factory, monkeypatch):
    theirs, ours = tmp_path_factory.mktemp("theirs"), tmp_path_factory.mktemp("ours")
    layout.save(figure, ours)
    monkeypatch.setattr(layout, "save", None)
    monkeypatch.setattr("concurrent.futures.Future.cancel", lambda job: False)
    renderer.render([figure], theirs)
    for name in ("convergence.png", "convergence.pdf"):
        assert (theirs / name).read_bytes() == (ours / name).read_bytes()


def test_a_dead_helpers_figure_is_drawn_here_where_a_fault_is_raised(renderer, figure, tmp_path):
    renderer._helpers[0].kill()
    renderer.render([figure], tmp_path)
    assert (tmp_path / "convergence.png").exists()
    with pytest.raises(FileNotFoundError, match="gone"):
        renderer.render([figure], tmp_path / "gone")
