"""Controls above a figure."""

from unittest.mock import Mock

import pytest

from kgtutor import viz
from kgtutor.viz import widgets


def test_a_widget_redraws_and_is_tested_across_its_range(monkeypatch):
    handle, drawn = Mock(), []
    monkeypatch.setattr(widgets, "display", lambda *shown, **options: handle)
    size = viz.slider("size", 1, 9, 5)
    viz.explore(lambda size, on: drawn.append((size, on)), size=size, on=viz.toggle("on"))
    assert set(drawn) == {(1, False), (9, False), (5, True), (5, False)}
    size.widget.value = 7
    assert drawn[-1] == (7, False) and handle.update.call_count == 1
    with pytest.raises(ZeroDivisionError):
        viz.explore(lambda size: 1 / size, size=viz.slider("size", 0, 9, 5))
