"""No result is lost, and none is passed off as another's."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from toys import same_weights, train

import kgtutor
from kgtutor import KgtutorError, viz
from kgtutor.runs import lifecycle, storage
from kgtutor.runs.own_code import MARK, describe_setting

FORMAT_1 = Path(__file__).parent / "fixtures" / "runs" / "format-1"
bce = F.binary_cross_entropy_with_logits


@pytest.fixture(scope="module")
def run(small):
    return train("complex", small)


def elsewhere(work):
    """A thread contends for a folder as a process does."""
    with ThreadPoolExecutor() as pool:
        return pool.submit(work).result()


@pytest.mark.parametrize("options", [{}, {"resume": True}, {"overwrite": True}])
def test_a_folder_has_one_writer(run, small, tmp_path, options):
    def intrude(model, row):
        with pytest.raises(KgtutorError, match="Another training|already holds a run"):
            elsewhere(lambda: train("cp", small, out=tmp_path, **options))
        with pytest.raises(KgtutorError, match="Another training"):
            elsewhere(lambda: run.save(tmp_path, overwrite=True))

    first = train("cp", small, out=tmp_path, on_epoch=intrude)
    assert same_weights(kgtutor.load_run(tmp_path), first)
    elsewhere(lambda: run.save(tmp_path, overwrite=True))


def test_a_run_that_arrives_while_the_data_loads_is_kept(run, small, tmp_path, monkeypatch):
    monkeypatch.setattr(lifecycle, "load", lambda data: run.save(tmp_path) and data)
    with pytest.raises(KgtutorError, match="already holds a run"):
        train("cp", small, out=tmp_path)
    assert same_weights(kgtutor.load_run(tmp_path), run)


def test_a_mistake_leaves_no_folder(small, tmp_path):
    with pytest.raises(KgtutorError):
        train("cp", small, out=tmp_path / "run", dim=-1)
    assert not (tmp_path / "run").exists()


def test_a_run_opens_while_it_is_being_replaced(run, small, tmp_path, monkeypatch):
    later, read = [train("cp", small)], Path.read_bytes
    run.save(tmp_path)

    def overtaken(path):
        if path.name.startswith("weights") and later:
            later.pop().save(tmp_path, overwrite=True)
        return read(path)

    monkeypatch.setattr(Path, "read_bytes", overtaken)
    assert kgtutor.load_run(tmp_path).name == "cp"


@pytest.mark.parametrize("place", ["file/run", "read-only"])
def test_an_unwritable_folder_fails_before_training(run, small, tmp_path, monkeypatch, place):
    (tmp_path / "file").touch()
    run.save(tmp_path / "read-only").chmod(0o555)
    if os.access(tmp_path / "read-only", os.W_OK):  # as it is for root, and on Windows
        monkeypatch.setattr(storage, "TemporaryFile", Mock(side_effect=PermissionError(13, "No")))
    with pytest.raises(KgtutorError, match="Cannot write in"):
        train("cp", small, out=tmp_path / place, overwrite=True, on_epoch=pytest.fail)


@pytest.mark.parametrize("length", [0, 50])
def test_a_run_that_is_cut_short_can_be_overwritten(run, small, tmp_path, length):
    manifest = run.save(tmp_path / "run") / "run.json"
    manifest.write_bytes(manifest.read_bytes()[:length])
    with pytest.raises(KgtutorError, match="cut short"):
        train("complex", small, out=manifest.parent, resume=True)
    new = train("cp", small, out=manifest.parent, overwrite=True)
    assert same_weights(kgtutor.load_run(manifest.parent), new)
    (tmp_path / "run.json").write_text("// another program's")
    with pytest.raises(KgtutorError):
        run.save(tmp_path, overwrite=True)


def places(node):
    """The path to each value of a JSON document."""
    for key in range(len(node)) if isinstance(node, list) else node:
        yield (key,)
        if isinstance(node[key], list | dict):
            yield from ((key, *rest) for rest in places(node[key]))


def test_an_edited_manifest_opens_or_is_refused_clearly(tmp_path):
    folder = shutil.copytree(FORMAT_1 / "cp-dura-unfinished", tmp_path / "run")
    whole = json.loads((folder / "run.json").read_text())
    for *route, last in places(whole):
        for value in ("delete", None, -1, "text", [1], {"a": 1}):
            edited = node = deepcopy(whole)
            for key in route:
                node = node[key]
            node[last] = value
            if value == "delete":
                del node[last]
            (folder / "run.json").write_text(json.dumps(edited))
            try:
                repr(kgtutor.load_run(folder, device="cpu"))
            except KgtutorError:
                continue


@pytest.mark.parametrize(
    ("given", "kept"),
    [
        (
            {"x": torch.tensor(0.5), "y": np.float32(2), "z": np.int64(3)},
            {"x": 0.5, "y": 2, "z": 3},
        ),
        ({"x": {np.int64(1): (torch.ones(2), np.True_)}}, {"x": {"1": [[1, 1], True]}}),
        ({"x": Path("a"), "epoch": "first"}, {"x": "a", "epoch": 1}),
        (torch.ones(2), {"on_epoch": [1, 1]}),
    ],
)
def test_whatever_a_hook_gives_is_rescued(small, tmp_path, given, kept):
    hook = Mock(side_effect=[given, KeyboardInterrupt])
    with pytest.raises(KeyboardInterrupt):
        train("cp", small, out=tmp_path / "run", on_epoch=hook)
    (row,) = kgtutor.load_run(tmp_path / "run").checkpoint.history
    assert {key: row[key] for key in kept} == kept


def test_a_hook_may_write_in_its_row(small, tmp_path):
    train("cp", small, out=tmp_path, on_epoch=lambda model, row: row.update(x=torch.tensor(1)))
    assert set(kgtutor.load_run(tmp_path).history["x"]) == {1}


class Scaled(torch.nn.Module):
    def __init__(self, weight):
        super().__init__()
        self.weight, self.calls = weight, 0

    def forward(self, scores, labels):
        self.calls += 1
        return self.weight * bce(scores, labels)


def counting(weight):
    calls, log = 0, []

    def loss(scores, labels):
        nonlocal calls
        calls += 1
        log.append(calls)
        return weight * bce(scores, labels)

    return loss


LOSSES = {
    "constant": lambda weight: eval(f"lambda s, y: {weight} * bce(s, y)"),
    "global": lambda weight: eval("lambda s, y: w * bce(s, y)", {"w": weight, "bce": bce}),
    "default": lambda weight: lambda s, y, w=weight: w * bce(s, y),
    "closure": counting,
    "partial": lambda weight: partial(lambda s, y, w: w * bce(s, y), w=weight),
    "module": Scaled,
}


@pytest.mark.parametrize("kind", LOSSES)
def test_only_the_same_code_resumes(small, tmp_path, kind):
    go = partial(train, "conv-transe", small, out=tmp_path, resume=True)
    first = go(loss=LOSSES[kind](1))
    assert same_weights(go(loss=LOSSES[kind](1)), first)
    kgtutor.load_run(tmp_path).save(tmp_path, overwrite=True)
    with pytest.raises(KgtutorError, match="its loss is other code"):
        go(loss=LOSSES[kind](2))
    with pytest.raises(KgtutorError, match="its loss is"):
        kgtutor.train_further(first, epochs=9, loss=LOSSES[kind](2))


def test_a_run_without_marks_resumes_by_name(small, tmp_path):
    go = partial(train, "conv-transe", small, out=tmp_path, resume=True)
    go(loss=lambda s, y: bce(s, y))
    manifest = json.loads((tmp_path / "run.json").read_text())
    del manifest["settings"]["loss"][MARK]
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    assert len(go(loss=lambda s, y: bce(s, y), epochs=4).history) == 4


def test_a_mark_is_the_same_in_another_process():
    source = "lambda s, y: [x for x in s if x in {'a', 'b', 'c', 'd'}]"
    code = f"from kgtutor.runs.own_code import describe_setting as d; print(d({source}))"
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.strip() == str(describe_setting(eval(source)))


@pytest.mark.parametrize("name", ["sacn", "conve", "tucker", "compgcn"])
def test_batch_norm_on_the_smallest_graphs(name):
    with pytest.raises(KgtutorError, match="only one entity"):
        train(name, [("a", "r", "a")])
    rows = [("a", "r", "b"), ("b", "r", "c"), ("c", "r", "a")]
    for count in (1, 3):
        train(name, rows[:count], loss="margin", batch_size=1).predict("a", "r")


@pytest.mark.parametrize("value", [-5, 0, 2.5, "9"])
@pytest.mark.parametrize("option", ["sample", "memory"])
def test_a_count_is_a_whole_number(run, option, value):
    with pytest.raises(KgtutorError, match=f"{option} must be a whole number"):
        run.evaluate(**{option: value})


def test_curves_of_whatever_holds_runs(run, small):
    table = kgtutor.compare(["cp"], small, seeds=1, epochs=2, progress=False)
    for runs in (run, [run, run], {"one": run.history}, table):
        assert len(viz.learning_curves(runs).axes[0].get_lines()) == 1
    for runs in (table.head(1), table.runs["frequency"]):
        with pytest.raises(KgtutorError):
            viz.learning_curves(runs)
