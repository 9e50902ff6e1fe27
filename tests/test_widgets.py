"""Controls above a figure."""

import ipywidgets
import pytest
from shells import Kernel

from kgtutor import viz
from kgtutor.viz import widgets

EXPLORE = """
from kgtutor import KgtutorError, viz
def draw(name):
    if name != "known":
        raise KgtutorError(f"There is no {name}.")
    return viz.bars({name: 1}, "size")
name = viz.text("name", "known")
viz.explore(draw, name=name)
"""


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    with Kernel(tmp_path, monkeypatch) as kernel:
        yield kernel


def test_a_widget_is_tested_across_its_range():
    drawn, size = [], viz.slider("size", 1, 9, 5)
    viz.explore(lambda size, on: drawn.append((size, on)), size=size, on=viz.toggle("on"))
    assert set(drawn) == {(1, False), (9, False), (5, True), (5, False)}
    with pytest.raises(ZeroDivisionError):
        viz.explore(lambda size: 1 / size, size=viz.slider("size", 0, 9, 5))


def test_a_widget_redraws_itself_and_saves_an_ordinary_image(kernel):
    made = []
    ipywidgets.Widget.on_widget_constructed(made.append)
    kernel.run(EXPLORE)
    ipywidgets.Widget.on_widget_constructed(None)
    panel, still = (each["data"] for each in kernel.outputs)
    assert panel["text/plain"] == widgets.RERUN
    (live,) = [each for each in made if still["image/png"] in getattr(each, "value", "")]
    assert not kernel.run("name.widget.value = '<b>'")
    assert live.value == "There is no &lt;b&gt;."
    kernel.run("name.widget.value = 'known'")
    assert still["image/png"] in live.value


def test_without_a_notebook_there_is_only_the_figure(kernel):
    del kernel.shell.kernel
    kernel.run(EXPLORE)
    assert [set(each["data"]) for each in kernel.outputs] == [{"text/plain", "image/png"}]
