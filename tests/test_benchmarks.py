"""Downloading, against a server on loopback, and reading each published layout."""

import hashlib
import io
import subprocess
import sys
import tarfile
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

import kgtutor
from kgtutor import KgtutorError
from kgtutor.course.doctor import take_steps
from kgtutor.data import download
from kgtutor.data.benchmarks import benchmarks
from kgtutor.data.download import RemoteFile
from kgtutor.models import build
from kgtutor.paths import cache_folder
from kgtutor.recipes import load_recipe

CONTENT = b"a\tr\tb\n" * 1000
FILE = RemoteFile("https://example.org/o/r/c/aux", f"sha256:{hashlib.sha256(CONTENT).hexdigest()}")


@pytest.fixture
def server(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.paths.append(self.path)
            self.send_response(404 if httpd.mode == "missing" else 200)
            self.send_header("Content-Length", str(len(CONTENT)))
            self.end_headers()
            self.wfile.write(
                {"corrupt": CONTENT[::-1], "cut": CONTENT[:99]}.get(httpd.mode, CONTENT)
            )

        def log_message(self, *arguments):
            pass

    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.mode, httpd.paths = "good", []
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    monkeypatch.setenv("KGTUTOR_MIRROR", f"http://127.0.0.1:{httpd.server_port}/")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    yield httpd
    httpd.shutdown()
    httpd.server_close()


def cached_files():
    return [path for path in cache_folder().rglob("*") if path.is_file()]


def test_a_file_is_downloaded_once_with_a_progress_bar(server, capsys):
    assert FILE.read() == FILE.read() == CONTENT
    assert server.paths == ["/o/r/c/aux"] and "100%" in capsys.readouterr().err
    assert cached_files() == [FILE.cached] and FILE.cached.name != "aux"
    FILE.cached.write_bytes(b"damaged")
    assert FILE.read() == CONTENT


@pytest.mark.parametrize("mode", ["missing", "corrupt", "cut"])
def test_a_bad_download_leaves_nothing_and_says_how_to_go_on(server, mode):
    server.mode = mode
    with pytest.raises(KgtutorError, match="offline.*KGTUTOR_MIRROR.*o/r/c/aux"):
        FILE.read()
    assert not cached_files()
    server.mode = "good"
    assert FILE.read() == CONTENT


def test_an_interrupted_download_leaves_nothing(server, monkeypatch):
    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr("tqdm.tqdm.update", interrupt)
    with pytest.raises(KeyboardInterrupt, match="KGTUTOR_MIRROR"):
        FILE.read()
    assert not cached_files()


def test_git_blob_checksums():
    assert RemoteFile("", "git-blob:ce013625030ba8dba906f756967f9e9ca394464a").matches(b"hello\n")


def archive(**splits):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as tar:
        for name, content in splits.items():
            member = tarfile.TarInfo(f"{name}.txt")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


@pytest.fixture
def stand_in(tmp_path, monkeypatch):
    """Load a benchmark from a mirror folder of small files in its format."""

    def load(name, **contents):
        monkeypatch.setenv("KGTUTOR_MIRROR", str(tmp_path))
        monkeypatch.setattr(download.RemoteFile, "matches", lambda *arguments: True)
        for role, source in benchmarks()[name]["files"].items():
            path = tmp_path / RemoteFile(*source).mirror_path
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(contents[role])
        return kgtutor.load(name)

    return load


def test_an_archive_with_crlf_leading_zeros_and_shared_names(stand_in):
    packed = archive(train=b"007\tr\t08\r\n", valid=b"08\tr\t9\r\n", test=b"9\tr\t007")
    graph = stand_in(
        "wn18rr", archive=packed, entity_labels=b'007\tspy, an "agent\n08\tbank, x\n9\tbank, y\n'
    )
    assert graph.table("train").values.tolist() == [["spy", "r", "bank (08)"]]
    assert graph.entity_id("007") == graph.entity_id("spy")


def paper_recipe_takes_steps(name, graph):
    trials = [trial for trial, *_ in load_recipe(name).searches()]
    return all(take_steps(build(each.model, graph, **each.settings)) for each in trials)


def test_yago(stand_in):
    rows = "São_Paulo\tisLocatedIn\tBrazil\n".encode()
    graph = stand_in("yago3-10", archive=archive(train=rows, valid=rows, test=rows))
    assert graph.entities == ("Brazil", "São_Paulo")
    assert paper_recipe_takes_steps("paper-dura-yago3-10", graph)


def test_fb15k_237_with_attributes(stand_in):
    rows = b"/m/1\t/r\t/m/2\r\n"
    graph = stand_in(
        "fb15k-237-attr",
        train=rows + b"/m/1\t/age\tage\r\n",
        valid=rows,
        test=rows,
        entity_labels=b"/m/1\tOne\n",
    )
    assert graph.table("train").values.tolist() == [["One", "/r", "/m/2"], ["One", "/age", "age"]]
    assert paper_recipe_takes_steps("paper-sacn-fb15k-237-attr", graph)


def test_an_inductive_layout_with_labels(stand_in):
    graph = stand_in(
        "wn11-ookb-head-1000",
        train=b"y\tr\tz\ny\tr\tz\n",
        auxiliary=b"a\tr\ty\na\tother\ty\n",
        valid=b"z\tr\ty\t1\nz\tr\tz\t-1",
        test=b"a\tr\tz\t1\na\tr\ta\t-1",
    )
    assert (graph.entities, graph.num_unseen) == (("y", "z", "a"), 1)
    assert graph.table("test_false").values.tolist() == [["a", "r", "a"]] and len(graph.facts) == 4
    assert graph.dropped == {"duplicates": 1, "relation not in training": 1}


def test_the_fast_path_imports_no_jupyter_dgl_or_downloader():
    code = (
        "import sys, kgtutor, kgtutor.recipes;"
        "kgtutor.train('sacn', 'world', epochs=1, progress=False).evaluate();"
        "print({'dgl', 'pooch', 'IPython', 'ipywidgets', 'matplotlib'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
