"""A user's own triples, in the forms that people and their programs save them in."""

import csv
import io
import json
import sys
from datetime import datetime
from pathlib import Path

import pandas as pd
import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import kgtutor
from kgtutor import KgtutorError
from kgtutor.data import formats
from kgtutor.data.graph import COLUMNS
from kgtutor.data.reading import read_queries, read_triples

FILES = Path(__file__).parent / "fixtures" / "files"
CITIES = {
    ("São Paulo", "city in", "Brazil"),
    ("Zürich", "city in", "Switzerland"),
    ("Washington, D.C.", "city in", "United States"),
    ("NA", "code of", "Namibia"),
}
CHINESE = {("北京", "首都", "中国"), ("上海", "位于", "中国"), ("红楼梦", "作者", "曹雪芹")}
ROWS = [
    ("Ann", "knows", "Bo"),
    ("Bo", "knows", "Cy"),
    ("Cy", "likes", "Di"),
    ("Di", "knows", "Ann"),
]
RECORDS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]


def lines(form="{h},{r},{t}", rows=ROWS):
    return "".join(form.format(h=h, r=r, t=t, i=i) + "\n" for i, (h, r, t) in enumerate(rows))


def facts(graph, split=None):
    return set(map(tuple, graph.table(split or graph.facts).to_numpy()))


def report(graph):
    return " ".join(graph.notes)


@pytest.fixture
def load(tmp_path):
    def write_and_load(content, name="graph.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return kgtutor.load(tmp_path / name, **options)

    return write_and_load


@pytest.mark.parametrize("name", ["excel-windows-1252.csv", "excel-unicode.txt", "typed.csv"])
def test_saved_files(name):
    assert facts(kgtutor.load(str(FILES / name))) == CITIES


def test_every_row_left_out_is_counted():
    graph = kgtutor.load(FILES / "excel-windows-1252.csv")
    assert graph.dropped == {
        "empty rows": 2,
        "titles and comments": 2,
        "incomplete rows": 1,
        "duplicates": 1,
    }
    assert "ignored 'Checked by'" in report(graph) and "'São' looks wrong" in report(graph)


ORDINARY = {
    "no header": lines(),
    "bars": lines("{h}|{r}|{t}"),
    "spaces": lines("{h}  {r} {t}"),
    "spaces and a comment": "# a list of some people\n" + lines("{h} {r} {t}"),
    "Chinese commas": lines("{h}，{r}，{t}"),
    "stray NULs": lines("\0{h},{r},{t}") + lines() * 99,
    "old Mac line ends": lines().replace("\n", "\r"),
    "Markdown": "| head | relation | tail |\n|---|---|---|\n" + lines("| {h} | {r} | {t} |"),
    "initials": "s,p,o\n" + lines(),
    "commented header": "# head, tail, relation\n" + lines("{h},{t},{r}"),
    "wordy header": "Tail Entity,Relation_Type,head entity (required)\n" + lines("{t},{r},{h}"),
    "a source of facts": "source,subject,predicate,object\n" + lines("web,{h},{r},{t}"),
    "edge list": "source,target,label\n" + lines("{h},{t},{r}"),
    "edge list with truth": "source,target,type,label\n" + lines("{h},{t},{r},1") + "A,B,r,-1",
    "own words": "person,relation,friend\n" + lines(),
    "own word for the relation": "subject,tie,object\n" + lines(),
    "two known headings": "source,target,kind\n" + lines("{h},{t},{r}"),
    "times": lines("{h}\t{r}\t{t}\t{i}0\t-1"),
    "ids and names": "head_id,head,relation,tail_id,tail\n" + lines("{i},{h},{r},{i},{t}"),
    "pandas' index": ",head,relation,tail\n" + lines("{i},{h},{r},{t}"),
    "counts": "head,relation,tail,count\n" + lines("{h},{r},{t},{i}"),
    "extra column": lines("{h},{r},{t},0.9{i}"),
    "commas in a fourth column": lines("{h}\t{r}\t{t}\ta, b, c") + "only\ttwo\n",
    "lists in a fourth column": "head,relation,tail,tags\n" + lines("{h},{r},{t},a;b;c"),
    "two files joined": 2 * ("\ufeffhead,relation,tail\n" + lines()),
    "sorted with its header": lines(rows=ROWS[:2]) + "head,relation,tail\n" + lines(rows=ROWS[2:]),
    "title with commas": "People, by Ann, in May, version 2\nhead,relation,tail\n" + lines(),
    "footer": "head,relation,tail\n" + lines() + "Total: 4\n",
}


@pytest.mark.parametrize("form", ORDINARY)
def test_ordinary_text(load, form):
    assert facts(load(ORDINARY[form])) == set(ROWS)


@pytest.mark.parametrize(
    "row",
    [
        ("NA", "knows", "null"),
        ("007", "knows", "1e5"),
        ("#hashtag", "knows", "C#"),
        ('"Weird Al" Yankovic', "knows", 'the 12" single'),
        ('"unclosed', "knows", "Bo"),
        ("head", "knows", "tail"),
        ("a\u2028b", "knows", "two  spaces"),
    ],
)
@pytest.mark.parametrize("separator", ",\t")
def test_names_stay_as_written(load, row, separator):
    rows = [row, *ROWS]
    assert facts(load("".join(separator.join(each) + "\n" for each in rows))) == set(rows)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"])
def test_a_few_chinese_names_among_english_ones(load, encoding):
    rows = [*ROWS * 200, *sorted(CHINESE)]
    assert facts(load(lines(rows=rows).encode(encoding))) == set(rows)


def test_one_foreign_name_among_english_ones_is_shown_as_it_was_decoded(load):
    rows = [*ROWS * 50, ("Ann", "knows", "北京")]
    graph = load(content := lines(rows=rows).encode("gbk"))
    (name,) = (name for name in graph.entities if not name.isascii())
    assert f"if {name!r} looks wrong" in report(graph)
    assert facts(load(content, encoding="gbk")) == set(rows)


@pytest.mark.parametrize(
    ("row", "encoding"),
    [
        (("東京", "首都", "にほん"), "cp932"),
        (("Москва", "столица", "Россия"), "cp1251"),
        (("Conceição", "lives in", "Côte d’Ivoire"), "cp1252"),
    ],
)
def test_the_report_names_the_guess(load, row, encoding):
    graph = load(lines(rows=[row] * 9).encode(encoding))
    assert facts(graph) == {row} and f"Decoded as {encoding}" in report(graph)


def test_the_encoding_can_be_given(load):
    assert facts(kgtutor.load(FILES / "chinese-gbk.csv")) == CHINESE
    content = "Łódź,in,Polska\n".encode("cp1250")
    assert facts(load(content, encoding="cp1250")) == {("Łódź", "in", "Polska")}
    with pytest.raises(KgtutorError, match="not valid utf-8; give its encoding"):
        load(content, encoding="utf-8")
    with pytest.raises(KgtutorError, match="not valid klingon"):
        load(content, encoding="klingon")


PURCHASES = [(f"user {i}", "bought", f"item {i % 7}") for i in range(20)]
REFUSED = {
    "give columns='head,tail,relation'": lines("{h},{t},{r}"),
    "give columns='head,tail,relation' if": lines("{h},{t},{r}", PURCHASES),
    "give columns='relation,head,tail'": lines("{r},{h},{t}"),
    "give columns='skip,head,relation,tail'": lines("{i},{h},{r},{t}"),
    "give columns='skip,head,relation,tail' if": lines("-1,{h},{r},{t}"),
    "columns='head,relation,tail,negated'": "head,relation,tail,negated\n"
    + lines("{h},{r},{t},no"),
    "columns='s,p,o,confidence'": "s,p,o,confidence\n" + lines("{h},{r},{t},0.{i}"),
    "'ok' may say": "s,p,o,ok\n" + lines("{h},{r},{t},yes") + "A,r,B,no\nB,r,C,unsure\n",
    "column 4 may say": lines("{h},{r},{t},1") + "A,r,B,(1)\n",
    "columns='wer,was,wen'": "wer,was,wen\n" + lines(),
    "columns='source,type,target'": "source,type,target\n" + lines() + "Ann,type,person\n",
    "Its first rows are:\ncol1 +col2 +col3 *\n *Ann": "col1,col2,col3\n" + lines(),
    "label 'wrong'": "head,relation,tail,truth\n" + lines("{h},{r},{t},wrong"),
    "does not settle": "source,target,weight\n" + lines("{h},{t},{i}"),
    "header does not settle": "relation,tail,label\n" + lines("{r},{t},1"),
    "does not settle which": "source,target,type,label\n" + lines("{h},{t},Directed,{r}"),
    r"row 5 \(Washington,D.C.,in,US\) has more": lines() + "Washington, D.C.,in,US\n",
    "row 6 .* has more fields": "s,p,o,note\n" + lines("{h},{r},{t},") + "Bath, UK,in,Europe,\n",
    "row 2001.* has more fields": lines() * 500 + "a,b,c,d,e,f\n",
    "row 2 .* has more fields": "head,relation,tail\n" + lines("{i},{h},{r},{t}"),
    "quotation mark on or before line": lines('"{h}",{r},{t}') + '"Ed,knows,Bo\n',
    "unclosed quotation mark": '"Ed,knows,Bo\nBo,owns,12"\n' + lines() + 'A,r,"B\nC,r,D"\n',
    "spaces seem to separate": "New York is in America\nSan Juan is in Argentina\n",
    "need three columns": "New York,United States\nSan Juan,Puerto Rico\n",
    "no triples": "\n\n",
    "no row with a head": "head,relation,tail\n",
    "labelled false": lines("{h},{r},{t},-1"),
    "does not look like text": b"\x00\x01\x02\x03" * 50,
}


@pytest.mark.parametrize("message", REFUSED)
def test_an_ambiguous_file_is_refused_with_its_cause(load, message):
    with pytest.raises(KgtutorError, match=message):
        load(REFUSED[message])


@pytest.mark.parametrize(
    ("content", "columns"),
    [
        (lines("{h},{t},{r}"), "head,tail,relation"),
        (lines("{h},{t},{r}"), "Subject, Object, Predicate"),
        (lines("{h},{t},{r}"), [1, 3, 2]),
        (lines("{h},{t},{r},1") + "A,B,r,-1", "head,tail,relation"),
        (lines("{i},{h},{r},{t}"), "skip,head,relation,tail"),
        (lines("{h},{r},{t},0"), "head,relation,tail,skip"),
        ("Title\nwer,wen,was\n" + lines("{h},{t},{r}"), "wer,was,wen"),
        ("ok,a,b,c\n" + lines("yes,{h},{r},{t}") + "no,A,r,B", "a,b,c,ok"),
        ("id,head,relation,tail\n" + lines("{i},{h},{r},{t}"), "head,relation,tail"),
        ("head,relation,tail\n" + lines("{h},{t},{r}"), "1,3,2"),
    ],
)
def test_columns_settle_it(load, content, columns):
    assert facts(load(content, columns=columns)) == set(ROWS)


@pytest.mark.parametrize(
    "columns", ["1,2", "1,1,2", "1,2,9", "0,1,2", "a,b,c", "head,tail,relation"]
)
def test_columns_that_do_not_fit(load, columns):
    with pytest.raises(KgtutorError, match="does not fit|disagree"):
        load("head,relation,tail\n" + lines(), columns=columns)


def test_a_fact_spelt_like_a_header(load):
    rows = [*ROWS, ("head", "type", "object"), ("Ann", "type", "object")]
    assert facts(load(lines(rows=rows))) == set(rows)
    assert facts(load("subject,type,object\n" + lines() + "Ann,type,Cy\n")) > set(ROWS)


def test_doubts_are_reported(load):
    assert "first row shares no name" in report(load("a,b,c\nd,e,f\n"))
    assert "'ANN' and 'Ann'" in report(load(lines() + "ANN,knows,Cy\n"))
    assert "'knows' and 'knows.'" in report(load(lines() + "Ann,knows.,Cy\n"))
    assert "differ only" not in report(load("C,r,C++\nC#,r,1\n-1,r,C\n"))


@pytest.mark.parametrize(
    ("true", "false"), [(1, -1), (1, 0), (True, False), (1.0, -1.0), ("1E+00", "-1E+00")]
)
def test_a_false_row_is_never_learned(load, true, false):
    rows = [(*row, true) for row in [*ROWS * 300, ("Ann", "likes", "Cy")]]
    rows += [("Ann", "likes", "Cy", false), ("Ed", "likes", "Bo", false), ("A", "r", "B", None)]
    table = pd.DataFrame(rows, columns=[*COLUMNS, "label"])
    for graph in (
        kgtutor.load(rows),
        kgtutor.load(table),
        load(table.to_csv(header=False, index=False)),
    ):
        assert facts(graph) == set(ROWS)
        assert graph.dropped["labelled false"] == 2 and graph.dropped["incomplete rows"] == 1
        assert graph.dropped["labelled true, but false in another row"] == 1


@pytest.mark.parametrize(
    "text",
    [
        json.dumps(ROWS),
        json.dumps(RECORDS, indent=2),
        json.dumps({"version": 1, "nodes": [{"id": "Ann"}], "triples": RECORDS}),
        json.dumps({"data": {"rows": ROWS}}),
        json.dumps([each | {"about": {"seen": [1, 2]}} for each in RECORDS]),
        "\n\n".join(map(json.dumps, RECORDS)),
        "\n".join(map(json.dumps, ROWS)),
        *(pd.DataFrame(RECORDS).to_json(orient=form) for form in ("columns", "split", "index")),
        json.dumps(pd.DataFrame(RECORDS).to_dict("list")),
    ],
)
def test_json(load, text):
    assert facts(load(text, "graph.json")) == set(ROWS)


def test_json_keeps_numbers_as_written_and_refuses_nested_names(load):
    assert facts(load('[1e5, "is", 1.50]', "one.jsonl")) == {("1e5", "is", "1.50")}
    with pytest.raises(KgtutorError, match="row 1 has a list"):
        load('[{"head": "a", "relation": "r", "tail": ["b", "c"]}]', "graph.json")
    with pytest.raises(KgtutorError, match="line 2 column 6"):
        load('["a", "r", "b"]\n["a" "r"]', "graph.jsonl")


def test_workbooks(tmp_path, load):
    rows = [["My facts"], [], COLUMNS, ["007", "is", 7], ["NA", "is", datetime(2020, 3, 4)]]
    path = tmp_path / "book.XLSX"
    with pd.ExcelWriter(path, engine="openpyxl") as book:
        pd.DataFrame([["Read me"]]).to_excel(book, sheet_name="About", header=False, index=False)
        pd.DataFrame(map(pd.Series, rows)).to_excel(
            book, sheet_name="Facts", header=False, index=False
        )
    assert facts(kgtutor.load(path)) == {("007", "is", "7"), ("NA", "is", "2020-03-04")}
    with pd.ExcelWriter(path, engine="openpyxl", mode="a") as book:
        pd.DataFrame(RECORDS).to_excel(book, sheet_name="More")
    with pytest.raises(KgtutorError, match="sheet='Facts' or sheet='More'"):
        kgtutor.load(path)
    assert facts(kgtutor.load(path, sheet="More")) == set(ROWS)
    with pytest.raises(KgtutorError, match="not valid Excel"):
        load(path.read_bytes()[:500], "cut.xlsx")


def test_rdf(load):
    turtle = '@prefix : <http://e.org/> . :Bern :in :CH ; :near [] . :CH :code "007"^^<{0}> .'
    integer = "http://www.w3.org/2001/XMLSchema#integer"
    graph = load(turtle.format(integer), "graph.ttl")
    bern, code = [
        tuple(f"http://e.org/{name}" for name in row)
        for row in (["Bern", "in", "CH"], ["CH", "code"])
    ]
    assert facts(graph) == {bern, (*code, "007")}
    assert graph.dropped == {"facts about blank nodes": 1}
    assert graph.entities[graph.entity_id("Bern")] == bern[0]
    assert facts(load("<{}> <{}> <{}> .\n".format(*bern), "graph.nt")) == {bern}
    with pytest.raises(KgtutorError, match="not valid Turtle"):
        load("<a> <b>", "graph.nt")


def test_built_in_graphs_need_no_reader(monkeypatch):
    for library in ("chardet", "openpyxl", "rdflib", "networkx"):
        monkeypatch.setitem(sys.modules, library, None)
    assert kgtutor.load("world-subject-20").num_unseen and facts(kgtutor.load(ROWS))


def test_tables_and_lists():
    table = pd.DataFrame(RECORDS)
    sources = [ROWS, iter(ROWS), RECORDS, table, table.to_numpy(), pd.DataFrame(ROWS)]
    sources += [table[COLUMNS[::-1]], table.set_index("head"), table.astype("category")]
    for source in [*sources, table.set_axis(["who", "does", "whom"], axis=1)]:
        assert facts(kgtutor.load(source)) == set(ROWS)
    numbers = pd.DataFrame({"head": [1, 2], "relation": "r", "tail": [3, None]})
    assert facts(kgtutor.load(numbers)) == {("1", "r", "3")}
    for wrong in ([], ["a", "r", "b"], 7, None, pd.DataFrame()):
        with pytest.raises(KgtutorError):
            kgtutor.load(wrong)


def test_what_cannot_be_opened(load, tmp_path, monkeypatch):
    with pytest.raises(KgtutorError, match="not valid delimited text"):
        load(b"not packed", "graph.tsv.gz")
    monkeypatch.setitem(formats.MEGABYTES, "delimited text", 0)
    with pytest.raises(KgtutorError, match="the limit for delimited text"):
        load(lines())
    with pytest.raises(KgtutorError, match="did you mean .*graph.csv"):
        kgtutor.load(tmp_path / "grpah.csv")
    with pytest.raises(KgtutorError, match="did you mean 'world'"):
        kgtutor.load("wrold")


def test_a_built_in_name_beside_a_folder_of_that_name(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("world").mkdir()
    Path("world/train.csv").write_text(lines())
    assert "use ./world" in report(kgtutor.load("world"))
    assert facts(kgtutor.load("./world")) == set(ROWS)


def test_supplied_splits_never_overlap(tmp_path):
    mirror, fresh, stranger = ("Bo", "knows", "Ann"), ("Ann", "likes", "Cy"), ("Ed", "knows", "Bo")
    (tmp_path / "people_train.csv").write_text(lines())
    (tmp_path / "Dev.tsv").write_text(lines("{h}\t{r}\t{t}", [ROWS[0], fresh]))
    test = lines("{h},{r},{t},1", [ROWS[1], fresh, mirror, stranger]) + "Bo,likes,Di,-1\n"
    (tmp_path / "test.txt").write_text(test)
    graph = kgtutor.load(tmp_path)
    assert facts(graph, "train") == set(ROWS) and facts(graph, "valid") == {fresh}
    assert facts(graph, "test") == {mirror, stranger}
    assert facts(graph, "test_false") == {("Bo", "likes", "Di")}
    assert graph.dropped["valid triples that overlap with train"] == 1
    assert graph.dropped["test triples that overlap with train or valid"] == 2
    assert "joined in training: 1 of 3" in report(graph) and "training lacks: 1" in report(graph)


def test_folders_that_will_not_do(tmp_path):
    with pytest.raises(KgtutorError, match="no train file"):
        kgtutor.load(tmp_path)
    (tmp_path / "train.csv").write_text(lines())
    (tmp_path / "test.csv").write_text(lines("{h},{t},{r}"))
    with pytest.raises(KgtutorError, match="same order of columns"):
        kgtutor.load(tmp_path)
    (tmp_path / "train.json").write_text("[]")
    with pytest.raises(KgtutorError, match="several train files"):
        kgtutor.load(tmp_path)


def test_the_split_ignores_the_order_of_rows(world):
    table = world.table(world.facts)
    first, second = kgtutor.load(table), kgtutor.load(table.sample(frac=1, random_state=0))
    assert len(first.test) > 500 and first.entities == second.entities
    assert all(map(torch.equal, first.splits().values(), second.splits().values()))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            "Ann,knows,?\n?,likes,Di\nBo,knows\n",
            [("Ann", "knows", None), (None, "likes", "Di"), ("Bo", "knows", None)],
        ),
        ("Ann Lee\tknows\n", [("Ann Lee", "knows", None)]),
        (
            "Ann,knows\n?,likes,Di\nBo,knows\n",
            [("Ann", "knows", None), (None, "likes", "Di"), ("Bo", "knows", None)],
        ),
        ("relation,tail\nlikes,Di\n", [(None, "likes", "Di")]),
        ("head,relation,tail\nAnn,knows,\n", [("Ann", "knows", None)]),
        (",likes,Di\n,knows,Bo\n", [(None, "likes", "Di"), (None, "knows", "Bo")]),
    ],
)
def test_queries(tmp_path, text, expected):
    (tmp_path / "queries.csv").write_text(text)
    assert read_queries(tmp_path / "queries.csv") == expected


LETTERS = st.sampled_from([*"abN07 ,;|\"'#$=é中", "\t"])
NAMES = st.text(LETTERS, min_size=1, max_size=6).map(str.strip).filter(bool)
reusing_a_folder = settings(
    max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture]
)


@reusing_a_folder
@given(
    rows=st.lists(st.tuples(NAMES, NAMES, NAMES), min_size=1, max_size=6),
    order=st.permutations(range(3)),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
)
def test_what_is_written_is_read_back(load, rows, order, separator, quoting, encoding):
    rows = [row for row in rows if not row[order[0]].startswith(("# ", "## "))] + ROWS[:1]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, quoting=quoting)
    writer.writerows([row[i] for i in order] for row in [COLUMNS, *rows])
    assert facts(load(text.getvalue().encode(encoding))) == set(rows)


@reusing_a_folder
@given(
    pieces=st.lists(
        st.sampled_from([*'ab1 ,,,\t;"\n\n#[]{}:，', "-1", "head", "relation", "tail"])
    ),
    suffix=st.sampled_from(["csv", "csv", "json"]),
    columns=st.sampled_from([None, None, "1,3,2", "head,tail,relation,label"]),
)
def test_any_text_is_read_or_refused_clearly(tmp_path, pieces, suffix, columns):
    path = tmp_path / f"any.{suffix}"
    path.write_bytes("".join(pieces).encode())
    for read in (read_triples, read_queries):
        try:
            read(path, columns)
        except KgtutorError as error:
            assert str(error).startswith(f"Cannot read {path}: ")
