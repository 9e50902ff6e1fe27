"""Every form of graph is read as it was written, or refused with advice that reads it."""

import bz2
import csv
import gzip
import json
import lzma
import random
import re
import shlex
import threading
from ast import literal_eval
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from urllib.parse import quote, unquote
from zipfile import ZIP_DEFLATED, ZipFile

import networkx as nx
import pandas as pd
import pytest
import rdflib
import torch

import kgtutor
from kgtutor import KgtutorError
from kgtutor.cli.common import with_options
from kgtutor.data import formats
from kgtutor.data.download import RemoteFile
from kgtutor.data.graph import COLUMNS
from kgtutor.data.reading import read_facts, read_queries

FILES = Path(__file__).parent / "fixtures" / "files"
AWKWARD = ["NA", "null", "007", "1e5", "0", "no", "#tag", "北京", "São Paulo", "O'Neil", "a|b"]
AWKWARD += ["Washington, D.C.", 'the "Best" one', "x;y", "<b>&", "head", "object", "a\\b", "[1]"]
IRI = "http://example.org/"


def facts(graph, split=None):
    return {tuple(row) for row in graph.table(split or graph.facts).to_numpy()}


def advised(source, **options):
    """The graph or, if it is refused, every graph that pasting the advice leads to."""
    try:
        return [kgtutor.load(source, **options)]
    except KgtutorError as error:
        advice = str(error).partition("Its first rows")[0]
    offered = re.findall(r"""columns=('.*?'|".*?")""", advice)
    offered = [each for each in map(literal_eval, offered) if each != options.get("columns")]
    assert offered, advice
    return [graph for each in offered for graph in advised(source, columns=each)]


def random_table(rng):
    entities = rng.sample(AWKWARD, 8) + [f"thing {i}" for i in range(12)]
    relations = rng.sample(["type", "关系", "is, in part", "r", "true", "link", "part of"], 3)
    rows = [[rng.choice(names) for names in (entities, relations, entities)] for _ in range(60)]
    return pd.DataFrame(rows, columns=COLUMNS).drop_duplicates(ignore_index=True)


def disguised(table, rng):
    """In any order, under any header, and with further columns, which may mark rows as false."""
    false = table.head(5).assign(tail="Atlantis")
    rows = table[rng.choice([COLUMNS, ["head", "tail", "relation"], ["relation", "head", "tail"]])]
    marks = rng.choice([None, ("label", "1", "-1"), ("ok", "yes", "no"), ("weight", "0.7", "0")])
    if marks:
        heading, *values = marks
        rows = pd.concat(
            [rows.assign(**{heading: values[0]}), false.assign(**{heading: values[1]})]
        )
    extras = {"year": ["1999", "2024"], "remark": ["seen, twice", "", "by JM"]}
    for heading in rng.sample(sorted(extras), rng.randrange(3)):
        rows = rows.assign(**{heading: rng.choices(extras[heading], k=len(rows))})
    words = [
        "head relation tail",
        "Subject Predicate Object",
        "实体1 关系/属性 实体2",
        "wer was wen",
    ]
    return rows.rename(columns=dict(zip(COLUMNS, rng.choice(words).split(), strict=True)))


def write_text(rows, path, rng):
    style = {"sep": rng.choice(",\t;|"), "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
    encoding = rng.choice(["utf-8", "utf-8-sig", "utf-16"] if path.suffix == ".csv" else ["utf-8"])
    rows.to_csv(path, index=False, header=rng.random() < 0.6, encoding=encoding, **style)


TABLES = {
    **dict.fromkeys(["csv", "tsv.gz", "csv.bz2", "txt.xz", "zip", "csv.tar.gz"], write_text),
    "json": lambda rows, path, rng: rows.reset_index(drop=True).to_json(
        path, orient=rng.choice(["records", "split", "index", "columns", "values"])
    ),
    "jsonl.gz": lambda rows, path, rng: rows.to_json(path, orient="records", lines=True),
    "xlsx": lambda rows, path, rng: rows.to_excel(path, index=False, header=rng.random() < 0.6),
    "parquet": lambda rows, path, rng: rows.to_parquet(path, index=False),
}


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("suffix", [*TABLES, "DataFrame"])
def test_a_random_table(tmp_path, suffix, seed):
    rng = random.Random(f"{suffix} {seed}")
    table = random_table(rng)
    source = rows = disguised(table, rng)
    if suffix in TABLES:
        TABLES[suffix](rows, source := tmp_path / f"graph.{suffix}", rng)
    assert set(table.itertuples(index=False)) in map(facts, advised(source))


def as_network(table, path):
    network = nx.MultiDiGraph()
    network.add_edges_from((h, t, {"relation": r, "year": 0.5}) for h, r, t in table.to_numpy())
    return network


def as_keyed_network(table, path):
    return nx.MultiDiGraph([(h, t, r, {}) for h, r, t in table.to_numpy()])


def as_graphml(table, path):
    nx.write_graphml(as_network(table, path), path / "graph.graphml.gz")
    return path / "graph.graphml.gz"


def as_node_links(table, path):
    data = nx.node_link_data(as_network(table, path), edges="links")
    (path / "graph.json").write_text(json.dumps(data))
    return path / "graph.json"


def as_wide_table(table, path):
    rows = table.assign(n=table.groupby(["head", "relation"]).cumcount())
    wide = rows.pivot(index=["head", "n"], columns="relation", values="tail").droplevel("n")
    wide.rename_axis("thing").to_csv(path / "wide.csv")
    return kgtutor.load(path / "wide.csv", columns="thing")


def as_dictionary(table, path):
    return {"training": table[10:].to_numpy(), "validation": table[:5], "testing": table[5:10]}


def numbered(table, path, names_file, line, count):
    ids = table.copy()
    for kind, roles in (("entity", ["head", "tail"]), ("relation", ["relation"])):
        names = list(dict.fromkeys(table[roles].to_numpy().ravel()))
        ids[roles] = table[roles].map(names.index)
        listing = [f"{len(names)}"] * count + [line.format(*each) for each in enumerate(names)]
        (path / names_file.format(kind)).write_text("\n".join(listing), "utf-8")
    return {"train": ids[10:], "valid": ids[:5], "test": ids[5:10]}


def as_openke(table, path):
    for part, ids in numbered(table, path, "{}2id.txt", "{1}\t{0}", True).items():
        rows = [f"{h} {t} {r}" for h, r, t in ids.to_numpy()]
        (path / f"{part}2id.txt").write_text("\n".join([str(len(rows)), *rows]))
    return path


def as_libkge(table, path):
    for part, ids in numbered(table, path, "{}_ids.del", "{0}\t{1}", False).items():
        for name in (f"{part}.del", f"{part}_sample.del", f"{part}.txt"):
            ids.to_csv(path / name, sep="\t", header=False, index=False)
    return path


GRAPHS = [as_network, as_keyed_network, as_graphml, as_node_links, as_wide_table, as_dictionary]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("write", [*GRAPHS, as_openke, as_libkge])
def test_a_random_graph(tmp_path, write, seed):
    table = random_table(random.Random(seed))
    graph = kgtutor.load(write(table, tmp_path))
    assert facts(graph) == set(table.itertuples(index=False))
    if write in (as_dictionary, as_openke, as_libkge):
        assert facts(graph, "test") == set(table[5:10].itertuples(index=False))


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(
    ("syntax", "suffix"),
    [("nt", "nt"), ("turtle", "ttl"), ("turtle", "txt"), ("xml", "owl"), ("json-ld", "jsonld")],
)
def test_random_rdf(tmp_path, syntax, suffix, seed):
    table, written = random_table(random.Random(seed)), rdflib.Graph()
    table["relation"] = [f"r{code}" for code in pd.factorize(table["relation"])[0]]
    for head, relation, tail in table.to_numpy():
        ends = [rdflib.URIRef(IRI + quote(name)) for name in (head, relation)]
        written.add((*ends, rdflib.Literal(tail, lang="en")))
    written.serialize(path := tmp_path / f"graph.{suffix}", syntax, encoding="utf-8")
    read = {(unquote(h[len(IRI) :]), r[len(IRI) :], t) for h, r, t in facts(kgtutor.load(path))}
    assert read == set(table.itertuples(index=False))


@pytest.mark.parametrize(
    ("name", "count", "fact"),
    [
        ("primekg.csv", 40, ("Herb0", "herb_mineral", "Min1")),
        ("wide_xy.csv", 5, ("Herb0", "rel0", "Min0")),
        ("slash_header.xlsx", 40, ("甲0", "联0", "甲1")),
        ("heading_as_name.csv", 5, ("丙", "关系", "丁")),
        ("temporal5.txt", 40, ("1", "1", "8")),
        ("neo4j.csv", 40, ("a0", "R0", "a1")),
        ("nodes_links.json", 40, ("a0", "r0", "a1")),
        ("ntriples.txt", 40, (f"{IRI}e0", f"{IRI}r0", f"{IRI}e1")),
        ("openke", 40, ("name1", "link1", "name8")),
        ("g.graphml", 40, ("e0", "r0", "e1")),
        ("jsonld.json", 60, (f"{IRI}e0", f"{IRI}r0", f"{IRI}e1")),
    ],
)
def test_forms_that_people_publish(name, count, fact):
    read = facts(kgtutor.load(FILES / name))
    assert len(read) == count and fact in read


@pytest.mark.parametrize(
    ("name", "columns", "sizes"),
    [
        ("one_row_an_entity.csv", "dish", (120, 4)),
        ("weighted_zero.tsv", "head,relation,tail,weight", (20, 3)),
    ],
)
def test_forms_that_need_a_word(name, columns, sizes):
    with pytest.raises(KgtutorError, match=f"columns='{columns}'"):
        kgtutor.load(FILES / name)
    graph = kgtutor.load(FILES / name, columns=columns)
    assert (len(graph.facts), graph.num_relations) == sizes


def test_a_format_that_is_not_read_is_named():
    with pytest.raises(KgtutorError, match="Prolog is not read"):
        kgtutor.load(FILES / "prolog.nl")


def test_advice_can_be_pasted_into_a_shell():
    table = pd.DataFrame([["a", "r", "b", "c"]], columns=["Ann's", "does, or did", "$x", "y"])
    with pytest.raises(KgtutorError) as refusal:
        kgtutor.load(table)
    pasted = shlex.split(re.search("as in (.*); or", with_options(str(refusal.value)))[1])
    assert pasted[0] == "--columns"
    assert facts(kgtutor.load(table, columns=pasted[1])) == {("a", "r", "b")}
    assert (
        with_options("give sheet='事实' or encoding='gbk'") == "give --sheet 事实 or --encoding gbk"
    )


def test_undirected_edges_and_named_graphs(tmp_path):
    both_ways = {("a", "knows", "b"), ("b", "knows", "a")}
    assert facts(kgtutor.load(nx.Graph([("a", "b", {"type": "knows"})]))) == both_ways
    with pytest.raises(KgtutorError, match="does not settle"):
        kgtutor.load(nx.DiGraph([("a", "b", {"weight": 2}), ("b", "c", {"weight": 3})]))
    named = {"@context": {"@vocab": IRI}, "@id": "x:g", "@graph": [{"@id": "x:a", "r": "b"}]}
    (path := tmp_path / "graph.json").write_text(json.dumps(named))
    assert facts(kgtutor.load(path)) == {("x:a", f"{IRI}r", "b")}


def test_a_number_without_a_name(tmp_path):
    as_openke(random_table(random.Random(0)), tmp_path)
    (tmp_path / "relation2id.txt").write_text("1\nonly\t0\n")
    with pytest.raises(KgtutorError, match="relation2id.txt: it has no name for 1"):
        kgtutor.load(tmp_path)


@pytest.fixture
def server():
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            httpd.paths.append(self.path)
            self.send_error(403)

    httpd = HTTPServer(("127.0.0.1", 0), Handler)
    httpd.paths, httpd.url = [], f"http://127.0.0.1:{httpd.server_port}/x"
    threading.Thread(target=httpd.serve_forever, args=(0.01,), daemon=True).start()
    yield httpd
    httpd.shutdown()
    httpd.server_close()


@pytest.mark.parametrize(
    "context",
    ['"URL"', '[{}, "URL"]', '{"@import": "URL"}', '{"r": {"@id": "x:r", "@context": "URL"}}'],
)
def test_a_context_is_never_fetched(tmp_path, server, context):
    text = f'{{"@context": {context}, "@id": "x:a", "r": {{"@id": "x:b"}}}}'
    (path := tmp_path / "graph.jsonld").write_text(text.replace("URL", server.url))
    with pytest.raises(KgtutorError, match=f"paste the context .{server.url}"):
        kgtutor.load(path)
    assert not server.paths


@pytest.mark.parametrize(
    "body",
    [
        f'<rdf:RDF xmlns:rdf="{rdflib.RDF}" xmlns="x:">'
        '<rdf:Description rdf:about="x:a"><r>b&far;</r></rdf:Description></rdf:RDF>',
        '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><graph edgedefault="directed">'
        '<edge source="a" target="b"><data key="r">r&far;</data></edge></graph></graphml>',
    ],
)
def test_an_xml_entity_is_never_fetched(tmp_path, server, body):
    doctype = f'<!DOCTYPE x SYSTEM "{server.url}" [<!ENTITY far SYSTEM "{server.url}">]>'
    (path := tmp_path / "graph.xml").write_text(doctype + body)
    with pytest.raises(KgtutorError, match="external entity"):
        kgtutor.load(path)
    assert not server.paths


def test_a_failed_download_gives_its_status(server, monkeypatch):
    monkeypatch.setenv("KGTUTOR_MIRROR", server.url)
    with pytest.raises(KgtutorError, match="HTTP 403 Forbidden"):
        RemoteFile(server.url, "sha256:0").read()


@pytest.mark.parametrize(("suffix", "library"), [("gz", gzip), ("bz2", bz2), ("xz", lzma)])
def test_the_limit_is_on_the_unpacked_size(tmp_path, monkeypatch, suffix, library):
    monkeypatch.setitem(formats.MEGABYTES, "delimited text", 1)
    content = b"a,r,b".ljust(10**6)
    (path := tmp_path / f"graph.csv.{suffix}").write_bytes(library.compress(content))
    assert facts(kgtutor.load(path)) == {("a", "r", "b")}
    path.write_bytes(library.compress(content + b" "))
    with pytest.raises(KgtutorError, match="over 1 MB once unpacked"):
        kgtutor.load(path)


def test_so_it_is_in_workbooks_parquet_and_archives(tmp_path, monkeypatch):
    monkeypatch.setattr(formats, "MEGABYTES", formats.MEGABYTES | {"Excel": 1, "Parquet": 1})
    monkeypatch.setitem(formats.MEGABYTES, "JSON", 1)
    pd.DataFrame([["a", "r", "b"]] * 50_000, columns=COLUMNS).to_parquet(tmp_path / "a.parquet")
    for name in ("a.xlsx", "a.zip"):
        with ZipFile(tmp_path / name, "w", ZIP_DEFLATED) as archive:
            archive.writestr("a.json", '[["a", "r", "b"]]'.ljust(10**6 + 1))
    for name, kind in (("a.parquet", "Parquet"), ("a.xlsx", "Excel"), ("a.zip", "JSON")):
        with pytest.raises(KgtutorError, match=f"the limit for {kind}"):
            kgtutor.load(tmp_path / name)


def rows_of(table):
    return table.to_numpy().tolist()


def test_rows_for_a_run_are_read_as_for_load(world):
    rows = [["Peru", "borders", "Chile"], ["Peru", "borders", "Brazil"]]
    table = pd.DataFrame(rows, columns=["subject", "predicate", "object"])
    for source in (rows, table, table.iloc[:, ::-1], world.ids(rows), world.ids(rows).numpy()):
        assert rows_of(read_facts(source, graph=world)) == rows
    assert len(read_facts(FILES / "some_labels.csv", graph=world, labels=False)) == 4
    assert read_queries(world.ids(rows)[:1, :2], graph=world) == [("Peru", "borders", None)]
    with pytest.warns(UserWarning, match="incomplete rows: 1"):
        assert rows_of(read_facts([*rows, ["Peru", "borders", None]], graph=world)) == rows
    for wrong in (-1, world.num_entities):
        with pytest.raises(KgtutorError, match="a tensor holds ids"):
            read_facts(torch.tensor([[0, 0, wrong]]), graph=world)


def test_a_run_reads_as_load_does(world):
    run, rows = kgtutor.train("frequency", world), [["Peru", "borders", "Chile"]]
    table = pd.DataFrame(rows, columns=["subject", "predicate", "object"])
    for source in (table, world.ids(rows)):
        assert run.score(source).equals(run.score(rows))
    assert run.score([["Peru", "Chile", "borders"]], columns="1,3,2").equals(run.score(rows))
    assert len(run.score(FILES / "some_labels.csv")) == 4
    with pytest.raises(TypeError, match="'k'"):
        run.predict("Peru", "borders", k=3)
    asked = run.predict_many(world.ids(rows)[:, :2])
    assert asked.equals(run.predict_many([["borders", "Peru", "?"]], columns="2,1,3"))


def test_a_fact_of_the_graph_is_no_header():
    graph = kgtutor.load([["e1", "r", "e2"], ["e2", "r", "e3"]])
    assert rows_of(read_facts([["e1", "r", "e2"]], graph=graph)) == [["e1", "r", "e2"]]


def test_a_tensor_never_means_two_things():
    ids = torch.tensor([[i, i % 2, (i + 1) % 12] for i in range(12)])
    for graph in (kgtutor.load(ids), kgtutor.load({"train": ids[2:], "test": ids[:2]})):
        assert sorted(graph.facts.tolist()) == ids.tolist()
        assert rows_of(read_facts(ids, graph=graph).astype(int)) == ids.tolist()
    from_one = kgtutor.load(ids + 1)
    for tensor in (ids + 1, from_one.train):
        with pytest.raises(KgtutorError, match=r"pass tensor.tolist\(\) for names"):
            read_facts(tensor, graph=from_one)
    assert rows_of(read_facts((ids + 1).tolist(), graph=from_one).astype(int)) == (ids + 1).tolist()


@pytest.mark.parametrize("keys", [["test"], ["train", "tset"], ["train", "training"]])
def test_a_dictionary_loses_no_split(keys):
    with pytest.raises(KgtutorError, match="dictionary of splits"):
        kgtutor.load(dict.fromkeys(keys, [["a", "r", "b"]]))
