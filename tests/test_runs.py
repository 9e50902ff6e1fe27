import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
from toys import same_weights, train

import kgtutor
from kgtutor import KgtutorError
from kgtutor.data import inductive_split
from kgtutor.models import defaults
from kgtutor.models.leak import LeakySampler
from kgtutor.runs import storage

FORMAT_1 = Path(__file__).parent / "fixtures" / "runs" / "format-1"


@pytest.fixture(scope="module")
def run(small):
    return train("complex-dura", small, epochs=10)


def test_predictions_are_sorted_and_mark_or_hide_known_facts(run, small):
    for query, given, wanted in (
        ({"head": "e07"}, "head", "tail"),
        ({"tail": "e07"}, "tail", "head"),
    ):
        table = run.predict(**query, relation="r1", top=999)
        facts = small.about("e07").query(f"relation == 'r1' and {given} == 'e07'")
        assert len(table) == small.num_entities and table["score"].is_monotonic_decreasing
        assert dict(table[table.known][["entity", "split"]].values) == dict(
            facts[[wanted, "split"]].values
        )
        hidden = run.predict(**query, relation="r1", known="hide", top=5)
        assert hidden["entity"].tolist() == table[~table.known]["entity"].head(5).tolist()


def test_scores_neighbours_and_embeddings_go_by_name(run):
    best = run.predict("e07", "r1").iloc[0]
    assert run.score([("e07", "r1", best.entity)])["score"][0] == pytest.approx(
        best.score, rel=1e-4
    )
    vectors, nearest = run.embeddings(), run.nearest("e07", top=1).iloc[0]
    pair = torch.tensor(vectors.loc[["e07", nearest.entity]].to_numpy())
    assert nearest.entity != "e07"
    assert nearest.similarity == pytest.approx(
        float(torch.cosine_similarity(*pair, dim=0)), rel=1e-4
    )


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ({"head": "e7", "relation": "r1"}, "did you mean"),
        ({"head": "e07", "relation": "likes"}, "no relation named 'likes'"),
        ({"head": "e07", "tail": "e01", "relation": "r1"}, "either a head or a tail"),
        ({"head": "e07", "relation": "r1", "top": 0}, "at least 1"),
        ({"head": "x", "relation": "r1", "facts": [("x", "r1", "e01")]}, "or 'lan'"),
    ],
)
def test_bad_questions(run, query, message):
    with pytest.raises(KgtutorError, match=message):
        run.predict(**query)


def test_a_transductive_model_refuses_unseen_entities(small):
    run = train("complex", inductive_split(small, percent=20))
    for ask in (run.evaluate, run.classify):
        with pytest.raises(KgtutorError, match="did not see in training"):
            ask()


def test_a_save_overwrites_nothing_unasked(run, small, tmp_path):
    folder, other = run.save(tmp_path / "run"), train("cp", small)
    for write in (lambda: other.save(folder), lambda: train("cp", small, out=folder)):
        with pytest.raises(KgtutorError, match="already holds a run"):
            write()
    with pytest.raises(KgtutorError, match="holds other files"):
        other.save(tmp_path, overwrite=True)
    (folder / "notes.txt").write_text("mine")
    assert same_weights(kgtutor.load_run(other.save(folder, overwrite=True)), other)
    assert (folder / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize("fails_at", ["weights", "run.json"])
def test_a_failed_save_leaves_the_earlier_run_whole(run, small, tmp_path, monkeypatch, fails_at):
    folder, replace = run.save(tmp_path / "run"), Path.replace

    def full_disk(source, target):
        if target.name.startswith(fails_at):
            raise OSError("No space left on device")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", full_disk)
    with pytest.raises(OSError, match="No space"):
        train("cp", small).save(folder, overwrite=True)
    assert same_weights(kgtutor.load_run(folder), run)


@pytest.mark.parametrize("part", ["run", "weights", "names", "triples"])
@pytest.mark.parametrize(
    "damage", [Path.unlink, lambda path: path.write_bytes(path.read_bytes()[:50])]
)
def test_a_damaged_folder_gets_a_clear_error(run, tmp_path, part, damage):
    damage(next(run.save(tmp_path / "run").glob(f"{part}*")))
    with pytest.raises(KgtutorError, match="damaged|not a saved run"):
        kgtutor.load_run(tmp_path / "run")


@pytest.mark.parametrize(
    ("manifest", "message"),
    [([1], "another program"), ({"format": storage.FORMAT, "format_version": 99}, "upgrade")],
)
def test_a_foreign_folder_is_neither_read_nor_replaced(run, tmp_path, manifest, message):
    (tmp_path / "run.json").write_text(json.dumps(manifest))
    for use in (kgtutor.load_run, lambda folder: run.save(folder, overwrite=True)):
        with pytest.raises(KgtutorError, match=message):
            use(tmp_path)


def test_functions_are_named_but_never_stored(small, tmp_path):
    def my_projection(vectors, normals):
        return vectors

    run = train("lan", small, projection=my_projection, out=tmp_path / "run")
    with pytest.raises(KgtutorError, match="projection=my_projection"):
        kgtutor.load_run(tmp_path / "run").evaluate()
    assert kgtutor.load_run(tmp_path / "run", projection=my_projection).evaluate() == run.evaluate()


def test_a_leak_marks_every_result_even_after_loading(small, tmp_path):
    train("kbgat", small, sampler=LeakySampler(small.test), out=tmp_path / "run")
    run = kgtutor.load_run(tmp_path / "run")
    result, triple = run.evaluate(), [("e01", "r0", "e02")]
    shown = [run, result, result.ranks, result.by("side"), run.classify(), run.score(triple)]
    shown += [run.predict("e01", "r0"), run.nearest("e01"), run.model.attention("e01")]
    assert all("LEAKED" in repr(each) for each in shown)
    assert "LEAKED" in run.embeddings().to_csv()


@pytest.mark.parametrize("folder", sorted(FORMAT_1.glob("*/")), ids=lambda folder: folder.name)
def test_runs_of_format_1_give_the_scores_that_they_gave(folder, tmp_path):
    expected = safetensors.torch.load_file(FORMAT_1 / "scores.safetensors")[folder.name]
    old = kgtutor.load_run(folder, device="cpu")
    for run in (old, kgtutor.load_run(old.save(tmp_path / "again"), device="cpu")):
        scores = run.scorer().candidates(torch.arange(6), torch.arange(6))
        torch.testing.assert_close(scores, expected, atol=1e-4, rtol=1e-4)
    if old.status != "finished":
        copy = shutil.copytree(folder, tmp_path / "copy")
        resumed = kgtutor.train(old.name, old.graph, out=copy, resume=True, progress=False)
        assert resumed.status == "finished" and len(resumed.history) > len(old.history)


def test_a_first_release_run_does_not_take_on_a_newer_default(tmp_path, monkeypatch):
    usual = defaults.for_embeddings
    monkeypatch.setattr(defaults, "for_embeddings", lambda *x: usual(*x) | {"in_batch": True})
    manifest = shutil.copytree(FORMAT_1 / "complex", tmp_path / "run") / "run.json"
    manifest.write_text(manifest.read_text().replace('"negatives": null', '"negatives": 8'))
    assert kgtutor.load_run(manifest.parent).settings["in_batch"] is False
