"""A claim checks a sentence against data, and there must be some."""

import numpy as np
import pandas as pd
import pytest
import torch

from kgtutor import KgtutorError
from kgtutor.course import notebook

FORMS = {
    "list": list,
    "generator": iter,
    "dict": lambda values: dict(enumerate(values, 1)),
    "array": lambda values: np.array(values, bool),
    "tensor": lambda values: torch.tensor(values, dtype=torch.bool),
    "list of tensors": lambda values: [*map(torch.tensor, values)],
    "series": lambda values: pd.Series(values, dtype=bool),
    "table": lambda values: pd.DataFrame({"a": [True] * len(values), "b": values}, dtype=bool),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_every_condition_must_hold(form, capsys, monkeypatch):
    notebook.claim(form([True, True]), "Both do.")
    assert "Checked" in capsys.readouterr().out
    with pytest.raises(AssertionError, match="Both do"):
        notebook.claim(form([True, False]), "Both do.")
    monkeypatch.delenv("KGTUTOR_STRICT")
    notebook.claim(form([True, False]), "Both do.")
    assert "does not hold with your settings" in capsys.readouterr().out


@pytest.mark.parametrize("strict", ["", "claims"])
def test_a_claim_on_no_data_is_an_error(strict, monkeypatch):
    monkeypatch.setenv("KGTUTOR_STRICT", strict)
    missing = [None, np.nan, pd.NA, [True, None], pd.Series([True, None], dtype="boolean")]
    for holds in [*missing, [True, pd.Series([], dtype=bool)], *(f([]) for f in FORMS.values())]:
        with pytest.raises(KgtutorError, match="no data.*Pigs fly"):
            notebook.claim(holds, "Pigs fly.")


@pytest.mark.parametrize("holds", ["Pigs fly.", pd.Series([0.3, 0.4])])
def test_text_and_scores_are_not_conditions(holds):
    with pytest.raises(KgtutorError, match="true or false"):
        notebook.claim(holds, "Pigs fly.")
