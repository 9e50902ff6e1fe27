"""Which columns are which: as the header says, or by the plain shape of triples, or else ask."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import product

import numpy as np
import pandas as pd

from kgtutor.data.graph import COLUMNS
from kgtutor.data.grid import COMMENT, SAMPLE, Grid
from kgtutor.errors import KgtutorError

Columns = str | Sequence[str | int] | None
Roles = dict[str, int]  # "head", "relation", "tail", "label" or "weight" -> a column

HEADINGS = {  # plainest first: beside "subject", a "source" says where the fact came from
    "head": [
        "head subject subj 头实体 主语 主体",
        "h s sub e1 entity1 node1 entitya 实体1 头",
        "source src from start xname 起点",
        "entity xid 实体",
    ],
    "relation": [
        "relation predicate relationship rel 关系 谓语 谓词",
        "r p pred property edge link verb interaction",
        "type label attribute 属性",
    ],
    "tail": [
        "tail object obj 尾实体 宾语 客体",
        "t o e2 entity2 node2 entityb 实体2 尾",
        "target destination dst dest tgt to end yname 终点",
        "value yid 属性值 值",
    ],
}
ENDINGS = "", "s", "entity", "node", "name", "entityname", "label", "id", "entityid", "uri", "iri"
MEANINGS = {
    word + ending: (role, (tier, place))
    for role, tiers in reversed(HEADINGS.items())
    for tier, words in enumerate(tiers)
    for word in words.split()
    for place, ending in enumerate((*ENDINGS, "type") if role == "relation" else ENDINGS)
    if len(word) > 1 or not word.isascii() or not ending
}
PLAIN = {word: role for word, (role, (tier, _)) in MEANINGS.items() if tier == 0}
LABELS = ["label", "truth", "true", "istrue", "truthlabel", "truthvalue", "correct", "标签"]
WEIGHTS = ["weight", "confidence", "score", "probability", "权重"]
NO_LABELS = r"|id|index|key|directed|.*:(float|double)"
ROLE_WORDS = {word: role for word, (role, _) in MEANINGS.items()}
ROLE_WORDS |= dict.fromkeys(LABELS, "label") | dict.fromkeys(WEIGHTS, "weight")
SKIP = ("skip", "-", "_", "")
TRUE = r"\+?1([.,]0+)?(e\+?0+)?|true|t|yes|y|positive|是"
FALSE = r"(-?0|[-−]1)([.,]0+)?(e\+?0+)?|false|f|no|n|negative|否"
TRUTH = f"{TRUE}|{FALSE}"
NUMBER = r"[-+]?\d*[.,]?\d+(e[-+]?\d+)?"


def bare(heading: str) -> str:
    """Only its letters and digits: "Head Entity (required)" becomes "headentity"."""
    folded = unicodedata.normalize("NFKC", heading).casefold()
    return re.sub(r"(?<=.)(\(.*\)|:(float|double)$)|[\W_]", "", folded)


def roles_in(row: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the columns whose headings name it best."""
    found = sorted((*MEANINGS[w], i) for i, w in enumerate(map(bare, row)) if w in MEANINGS)
    best = {role: rank for role, rank, _ in reversed(found)}
    return {role: [i for *each, i in found if each == [role, rank]] for role, rank in best.items()}


def is_header(row: Sequence[str], uses: Counter[str], is_first: bool) -> bool:
    """Does it name the roles, in words that other rows do not use as names?"""
    roles, plain = roles_in(row), {PLAIN[word] for word in map(bare, row) if word in PLAIN}
    reused = {role for role, columns in roles.items() if uses[row[columns[0]]] > 1}
    if len(roles) < 3:
        enough = "relation" in plain or (len(roles) == 2 and (plain or max(uses.values()) > 1))
        return bool(enough) and is_first and all(uses[cell] == 1 for cell in row if cell)
    if is_first and ("relation" not in reused or ("head" in plain and reused == {"relation"})):
        return True
    return len(plain) == 3 or (bool(plain) and not reused)


def matching(cells: pd.Series, pattern: str) -> np.ndarray:
    codes, values = pd.factorize(cells)
    plain = pd.Series(values, dtype=object).str.normalize("NFKC")
    return plain.str.fullmatch(f"(?:{pattern})", case=False).to_numpy(bool)[codes]


def option(headings: Sequence[str], roles: Roles, *more: str) -> str:
    """The `columns=` that gives these roles: by heading or, with none, as each column's role."""
    words = [headings[column].replace('"', '""') for column in roles.values()]
    words = [f'"{word}"' if re.search('[,"]', word) else word for word in words]
    if not all(words):
        at = {column: role for role, column in roles.items()}
        words = [at.get(column, "skip") for column in range(max(at) + 1)]
    return f"columns={','.join([*words, *more])!r}"


def how_to_name(headings: Sequence[str], ways: list[Roles]) -> str:
    triples = " or ".join(option(headings, way) for way in ways)
    entity = option(headings, {"head": min(ways[0].values())})
    return f"name the head, relation and tail, as in {triples}; or {entity} if a row is an entity."


class Layout:
    """A grid's header and body. A triple has `fewest` cells, and `known` names are no headings."""

    def __init__(self, grid: Grid, columns: Columns, known: Collection[str], fewest: int) -> None:
        given = next(csv.reader([columns])) if isinstance(columns, str) else columns or ()
        self.grid, self.words = grid, [str(word).strip().casefold() for word in given]
        self.wanted = [word for word in self.words if word not in SKIP]
        self.by_number = all(word.isdecimal() and int(word) for word in self.wanted)
        self.fewest = 2 if len(self.words) == 1 else fewest

        cells, filled = grid.cells, (grid.cells != "").sum(axis=1)
        remark = cells[0].map(lambda cell: cell + grid.separator).str.match(COMMENT).astype(bool)
        rule = cells.get(1, cells[0]).str.fullmatch(":?-{3,}:?")  # as in a Markdown table
        remark = (remark | rule) & bool(grid.separator)
        full = cells[(filled >= self.fewest) & (~remark | (grid.separator != " "))].head(SAMPLE)
        self.header = header = 0 if 0 in cells.index else self.find_header(full, remark, known)
        self.headings = [""] * cells.shape[1] if header is None else list(cells.loc[header])
        again = (cells == self.headings).all(axis=1) & (filled > 0)
        kept, below = (filled > 0) & ~remark & ~again, cells.index > (header or 0)
        below &= (filled > 1).cummax().to_numpy()  # a lone cell at the top is a title or a count
        self.above, self.body = cells[kept & ~below], cells[kept & below]
        self.used = [i for i in cells if self.headings[i] or (self.body[i] != "").any()]
        grid.dropped["empty rows"] += int((filled == 0).sum())
        grid.dropped["titles and comments"] += int((remark & ~again).sum()) + len(self.above)
        grid.dropped["repeated headers"] += int((again & below).sum())
        if header is None and fewest == 2:  # a query's open end may be empty in every row
            self.used = list(cells)[:3]

    def find_header(self, top: pd.DataFrame, remark: pd.Series, known: Collection) -> int | None:
        rows = {row[0]: row[1:] for row in top.itertuples(name=None)}
        first = next((number for number in rows if not remark[number]), 0)
        uses = Counter(cell for row in set(rows.values()) for cell in set(row) if cell)
        uses.update(known)
        for number, row in rows.items():
            named = not self.by_number and set(self.wanted) <= set(map(str.casefold, row))
            if named or is_header(row, uses, number == first):
                return number
        return first or None if len(self.words) == 1 else None

    def rows(self, check: bool, labels: bool) -> pd.DataFrame:
        """The head, relation, tail and truth of each row. `check` requires the plain shape."""
        self.require_even_rows()
        roles = self.chosen_roles() if self.words else self.named_roles()
        if len(self.words) == 1:
            return self.melted(roles["head"])
        if check and len(self.body) and not roles_in(self.headings):
            self.require_plain_shape(roles)
        triple = {role: roles[role] for role in COLUMNS if role in roles}
        if labels and len(roles) == 3 and not (len(self.words) > 3 and self.words[-1] in SKIP):
            roles |= self.find_label(roles)
        note = ", ".join(f"{self.called(column)} as {role}" for role, column in roles.items())
        ignored = ", ".join(self.called(i) for i in self.used if i not in roles.values())
        self.grid.notes.append(f"Read {note}; ignored {ignored}." if ignored else f"Read {note}.")
        # Above the header stand titles, or facts if the file was sorted with its header in it.
        relations = set(self.body[roles["relation"]].unique()) - {""}
        facts = self.above[self.above[roles["relation"]].isin(relations)]
        self.grid.dropped["titles and comments"] -= len(facts)
        rows = pd.concat([facts, self.body])[list(roles.values())].set_axis(list(roles), axis=1)
        truth = self.truth(rows.iloc[:, 3], triple) if labels and len(roles) == 4 else True
        return rows.reindex(columns=COLUMNS, fill_value="").assign(true=truth)

    def truth(self, cells: pd.Series, triple: Roles) -> pd.Series:
        """By a label, or a weight above 0. An empty cell is neither true nor false."""
        is_label = cells.name == "label"
        if len(odd := cells[~matching(cells, f"|{TRUTH if is_label else NUMBER}")]):
            raise KgtutorError(
                f"the {cells.name} {odd.iloc[0]!r} in row {odd.index[0]} is not true or false; "
                f"correct it, or take every row with {option(self.headings, triple, 'skip')}."
            )
        true = matching(cells, TRUE if is_label else r"\+?[0.,]*[1-9].*")
        return pd.Series(true, cells.index, "boolean").mask(cells == "")

    def called(self, column: int) -> str:
        return repr(self.headings[column]) if self.headings[column] else f"column {column + 1}"

    def is_numeric(self, column: int) -> bool:
        cells = self.body[column].iloc[int(self.header is None) :]  # less any unrecognised header
        return bool(matching(cells, f"|{NUMBER}|{TRUTH}").all())

    def require_even_rows(self) -> None:
        """In text, a row that is wider than the table has a bare separator inside a name."""
        if self.grid.widths is None or not len(self.body):
            return
        widths = self.grid.widths.reindex(self.body.index)
        usual = widths.clip(lower=3).mode()[0]
        width = usual if self.header is None else self.grid.widths[self.header]
        # Where the last column is a spare one, what is pushed over the edge may be an empty field.
        edge = int(width) - (width > 3 and width >= usual)
        if (spilt := (self.body[widths > width].iloc[:, edge:] != "").any(axis=1)).any():
            shown = self.grid.separator.join(filter(None, self.body.loc[spilt.idxmax()]))[:80]
            raise KgtutorError(
                f"row {spilt.idxmax()} ({shown}) has more fields than the table has columns; "
                f"put quotation marks around any name that contains {self.grid.separator!r}."
            )

    def chosen_roles(self) -> Roles:
        """`columns=` lists the head, relation, tail and label, or else each column's role."""
        headings, places = [heading.casefold() for heading in self.headings], []
        if self.by_number:
            places = [int(word) - 1 for word in self.wanted]
        elif set(self.wanted) <= set(headings):
            places = [headings.index(word) for word in self.wanted]
        meant = [ROLE_WORDS.get(bare(word), word) for word in self.wanted]
        order = [*COLUMNS, "weight" if meant[-1:] == ["weight"] else "label"]
        if len(set(meant)) == len(meant) and set(meant) - {"label", "weight"} == set(COLUMNS):
            if meant[:3] != COLUMNS and places != sorted(places):
                raise KgtutorError("the roles given disagree with its header; give column numbers.")
            order = meant
            places = places or [i for i, word in enumerate(self.words) if word not in SKIP]
        fits = len(set(places) & set(self.used)) == len(self.wanted)
        if not fits or not (len(places) in (3, 4) or len(places) == len(self.words) == 1):
            raise KgtutorError(
                f"columns={','.join(self.words)!r} does not fit; give three different columns and "
                "perhaps a label's, by heading or by number from 1, or else each column's role."
            )
        return dict(zip(order, places, strict=False))

    def named_roles(self) -> Roles:
        """What the header says. Just as many columns as it leaves roles take them in order."""
        labels = [i for i in self.used if bare(self.headings[i]) in LABELS and len(self.used) > 3]
        labels = [i for i in labels if matching(self.body[i], TRUTH).any()]
        found = roles_in(["" if i in labels else each for i, each in enumerate(self.headings)])
        rest = [i for i in self.used if i not in sum(found.values(), labels)]
        missing = [role for role in COLUMNS if role not in found]
        found |= {role: [column] for role, column in zip(missing, rest, strict=False)}
        if len(found) < self.fewest or "relation" not in found:
            raise KgtutorError("triples need three columns, between tabs, commas, ; or |.")
        found = {role: found[role] for role in COLUMNS if role in found}
        ways = [dict(zip(found, way, strict=True)) for way in product(*found.values())]
        if self.header is None:
            if self.grid.separator == " " and not all(map(self.is_numeric, rest[3:])):
                raise KgtutorError("spaces seem to separate both columns and words; use tabs.")
            return ways[0]
        is_amount = len(missing) == len(rest) == 1 and self.is_numeric(rest[0])  # such as a weight
        if len(ways) > 1 or is_amount or 0 < len(missing) < len(rest):
            advice = how_to_name(self.headings, [self.likeliest()] if len(missing) == 3 else ways)
            raise KgtutorError(f"its header does not settle which columns are triples; {advice}")
        return ways[0]

    def melted(self, entity: int) -> pd.DataFrame:
        """The facts of a table with a row for each entity and a column for each relation."""
        self.grid.notes.append(f"Read {self.called(entity)} as head, and the rest as relations.")
        rows = self.body[self.used].astype(object).melt([entity], ignore_index=False)
        rows = rows.set_axis(COLUMNS, axis=1).query("tail != ''")
        return rows.assign(relation=rows["relation"].map(self.headings.__getitem__), true=True)

    def likeliest(self) -> Roles:
        """The roles by shape: relations are few, and it is heads and tails that share names."""
        one, two = self.used[:2]
        has_ids = len(self.used) > 3 and self.is_numeric(one) and not self.is_numeric(two)
        first, middle, last = self.used[has_ids:][:3]
        names = {i: set(self.body[i].unique()) - {""} for i in (first, middle, last)}

        def alike(one: int, other: int) -> float:
            return len(names[one] & names[other]) / max(1, len(names[one] | names[other]))

        # Where shared names do not decide, counts do. Many files put the relation last, so half
        # is few enough there. Many describe just a few heads, so the first column needs a tenth.
        for rival, end, times in ((last, first, 2), (first, last, 10)):
            lead, size = alike(middle, end) - alike(rival, end), len(names[rival])
            shares = lead > 0 and (size <= len(names[middle]) or alike(middle, end) > 0.5)
            if shares or (lead == 0 and 0 < times * size < len(names[middle])):
                return {"head": min(middle, end), "relation": rival, "tail": max(middle, end)}
        return {"head": first, "relation": middle, "tail": last}

    def require_plain_shape(self, roles: Roles) -> None:
        likeliest = roles if self.words else self.likeliest()
        # A header in unknown words looks like a fact whose names occur nowhere else.
        row, rest = list(self.body.iloc[0]), self.body.iloc[1:][list(likeliest.values())]
        words = roles_in(row)
        names = [row[i] for i in rest if len(words) < 2 or i not in words.get("relation", ())]
        if self.header is None and len(rest) and not rest.isin(names).any(axis=None):
            repeats = any(self.body[i].duplicated().any() for i in self.used)
            if self.by_number and (repeats or len(words) > 1 or len(self.used) > 3):
                raise KgtutorError(
                    "its first row shares no name with the rest. If it is a fact, give "
                    f"{option(self.headings, likeliest)}. If not, {how_to_name(row, [likeliest])}"
                )
            self.grid.notes.append("The first row shares no name with the rest; it was kept.")
        if likeliest != roles:
            raise KgtutorError(
                f"its columns seem to be in another order; give {option(self.headings, likeliest)} "
                f"if they are, or {option(self.headings, roles)} if not."
            )

    def find_label(self, roles: Roles) -> Roles:
        """A spare column that says which rows are false is never passed over in silence."""
        spare = {i: self.body[i][self.body[i] != ""] for i in self.used if i not in roles.values()}
        spare = {i: cells for i, cells in spare.items() if len(cells)}
        named = [i for i in spare if bare(self.headings[i]) in LABELS]
        likely = named or [i for i in spare if self.may_be_label(i, spare[i], len(spare) == 1)]
        for column in likely:
            is_truth = matching(spare[column], TRUTH).all()
            if len(likely) == 1 and (named or (is_truth and self.header is None)):
                return {"label": column}
            role = "weight" if not is_truth and self.is_numeric(column) else "label"
            raise KgtutorError(
                f"{self.called(column)} may say which rows are false; if it does, give "
                f"{option(self.headings, roles | {role: column})}, and if not, "
                f"{option(self.headings, roles, 'skip')}."
            )
        return {}

    def may_be_label(self, column: int, cells: pd.Series, is_alone: bool) -> bool:
        heading, true, false = self.headings[column], matching(cells, TRUE), matching(cells, FALSE)
        mostly = (true | false).mean() > 0.5
        if self.header is not None and bare(heading) not in WEIGHTS:
            return mostly and any(false) and not re.fullmatch(NO_LABELS, heading.lower())
        if not heading and (column == 0 or not is_alone) and matching(cells, r"-?\d+").all():
            return mostly and any(false) and (is_alone or any(true))  # not ids or times
        return any(false) or (mostly and not all(true) and not heading)
