"""Which column of a grid is the head, the relation, the tail and the truth label."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

import pandas as pd

from kgtutor.data.formats import SAMPLE, Grid, too_many_fields
from kgtutor.data.graph import COLUMNS
from kgtutor.errors import KgtutorError

Columns: TypeAlias = str | Sequence[str | int] | None

# Plainest first: beside "subject", a column called "source" says where the fact came from.
HEADINGS = {
    "head": [
        "head subject subj 头实体 主语 主体",
        "h s sub e1 entity1 node1 entitya 实体1 头",
        "source src from start 起点",
        "entity 实体",
    ],
    "relation": [
        "relation predicate relationship rel 关系 谓语 谓词",
        "r p pred property edge link verb interaction",
        "type label attribute 属性",
    ],
    "tail": [
        "tail object obj 尾实体 宾语 客体",
        "t o e2 entity2 node2 entityb 实体2 尾",
        "target destination dst dest tgt to end 终点",
        "value 属性值 值",
    ],
}
LABELS = ["label", "truth", "true", "istrue", "truthlabel", "truthvalue", "correct", "标签"]
ROLES = [*COLUMNS, "label"]
ENDINGS = "", "s", "entity", "node", "name", "entityname", "label", "id", "entityid", "uri", "iri"
TRUTH = {
    **dict.fromkeys(["1", "+1", "true", "t", "yes", "y", "positive", "是"], True),
    **dict.fromkeys(["0", "-1", "−1", "false", "f", "no", "n", "negative"], False),
    "否": False,
}
SKIP = ("skip", "-", "_", "")
ORDER_SAMPLE = 50_000


@dataclass(frozen=True)
class Layout:
    roles: dict[str, int]  # "head", "relation", "tail" and perhaps "label" -> a column
    header: int | None  # a row
    note: str


def bare(heading: str) -> str:
    """Only its letters and digits: "Head Entity (required)" becomes "headentity"."""
    folded = unicodedata.normalize("NFKC", heading).casefold()
    return re.sub(r"(?<=.)\(.*\)|[\W_]", "", folded)


MEANINGS = {
    word + ending: (role, (tier, place))
    for role, tiers in reversed(HEADINGS.items())
    for tier, words in enumerate(tiers)
    for word in words.split()
    for place, ending in enumerate((*ENDINGS, "type") if role == "relation" else ENDINGS)
    if len(word) > 1 or not word.isascii() or not ending
}


def roles_in(row: Sequence[str]) -> dict[str, list[int]]:
    """For each role, the columns whose headings name it best."""
    found = sorted(
        (*MEANINGS[bare(cell)], i) for i, cell in enumerate(row) if bare(cell) in MEANINGS
    )
    best = {role: rank for role, rank, _ in reversed(found)}
    return {role: [i for *each, i in found if each == [role, rank]] for role, rank in best.items()}


def is_comment(cell: str) -> bool:
    """A remark after "# ", or a rule of dashes; "#hashtag" is a name."""
    return cell.startswith(("# ", "## ", "// ")) or ("---" in cell and not cell.strip(":-"))


def find_layout(
    grid: Grid, columns: Columns = None, *, check_order: bool = True, queries: bool = False
) -> Layout:
    """`queries` may lack the head or the tail column."""
    top = [[cell.strip() for cell in row] for row in grid.cells.head(SAMPLE).to_numpy()]
    filled = [i for i, row in enumerate(top) if any(row) and not is_comment(row[0])]
    if not filled:
        raise KgtutorError("it holds no triples.")
    words = columns.split(",") if isinstance(columns, str) else columns or ()
    words = [str(word).strip() for word in words]
    header, roles = find_header(grid, top, queries), None
    if words:
        header, roles = chosen_roles(words, top, header)
    width = table_width(grid, header, filled, max((roles or {}).values(), default=0))
    body = grid.cells.iloc[0 if header is None else header + 1 :, :width]
    names = [""] * width if header is None else top[header][:width]
    used = [i for i in range(width) if names[i] or any(top[row][i] for row in filled)]
    if queries and header is None:  # the open end may be empty in every row
        used = list(range(width))
    if len(used) < 3 - queries:
        raise KgtutorError(
            f"it has {len(used)} column{'s' * (len(used) > 1)}, and triples need three (head, "
            "relation, tail), separated by tabs, commas, semicolons or bars."
        )
    roles = roles or (None if header is None else named_roles(names, used, body, queries))
    by_position = roles is None
    roles = roles or dict(zip(COLUMNS, used, strict=False))
    if max(roles.values()) >= min(width, grid.cells.shape[1]):
        raise KgtutorError(f"--columns asks for column {max(roles.values()) + 1} of {len(used)}.")
    spare = [i for i in used if i not in roles.values()]
    if "label" not in roles and not (len(words) > 3 and words[-1].lower() in SKIP):
        roles |= find_label(body, names, spare, roles)
    ignored = [i for i in spare if i not in roles.values()]
    if by_position and ignored and grid.separator == " ":
        raise KgtutorError("spaces seem to separate both columns and words; use tabs or commas.")
    if by_position and check_order:
        require_usual_order(body.iloc[:: len(body) // ORDER_SAMPLE + 1], used, ignored)

    def called(column: int) -> str:
        return repr(names[column]) if names[column] else f"column {column + 1}"

    order = [role for role in ROLES if role in roles]
    note = ", ".join(f"{called(roles[role])} as {role}" for role in order)
    note = f"No header; read {note}" if header is None else f"Read {note}"
    note += f"; ignored {', '.join(map(called, ignored))}" if ignored else ""
    return Layout(roles, header, note + (" (--columns changes this)." if by_position else "."))


def find_header(grid: Grid, top: list[list[str]], queries: bool) -> int | None:
    """The first row that names the roles, and is not itself a fact like its neighbours."""
    if grid.has_header:
        return 0
    for index, row in enumerate(top[:50]):
        cells, roles = [bare(cell) for cell in row if cell], roles_in(row)
        if len(cells) < 3 - queries:
            continue
        column = roles.get("relation", [min(1, len(row) - 1)])[0]
        recurs = any(other[column] == row[column] and other != row for other in top)
        plain = any(MEANINGS.get(cell, ("", ()))[1][:1] == (0,) for cell in cells)
        numbered = [re.sub(r"^(col|column|field|v)", "", cell) for cell in cells[:3]]
        if (len(roles) == 3 and plain) or (
            not recurs
            and (
                len(roles) == 3
                or (len(roles) == 2 and (plain or {"source", "target"} <= set(cells)))
                or cells[1] in HEADINGS["relation"][0].split()
                or (numbered == ["1", "2", "3"] != cells[:3] and index == 0)
            )
        ):
            return index
    return None


def named_roles(
    names: list[str], used: list[int], body: pd.DataFrame, queries: bool
) -> dict[str, int] | None:
    """The roles that a header gives, or None if its three columns go by position."""
    # In an edge list "label" is the relation, unless it holds truth values.
    words = [
        "" if bare(name) == "label" and body[i][:SAMPLE].map(truth_of).notna().any() else name
        for i, name in enumerate(names)
    ]
    found = roles_in(words if len(used) > 3 else names)
    roles = {role: columns[0] for role, columns in found.items()}
    unique = all(len(columns) == 1 for columns in found.values())
    if unique and (len(roles) == 3 or (queries and "relation" in roles and len(roles) == 2)):
        return roles
    rest = [i for i in used if i not in roles.values() and bare(names[i]) not in LABELS]
    if unique and len(roles) + len(rest) == 3:
        if "relation" in roles and len(roles) == 2:
            return roles | {"tail" if "head" in roles else "head": rest[0]}
        if all(used[COLUMNS.index(role)] == column for role, column in roles.items()):
            return None
    raise KgtutorError(
        f"its header ({', '.join(names[i] for i in used)}) does not settle which columns are the "
        "head, the relation and the tail; name them in that order with --columns."
    )


def chosen_roles(
    words: list[str], top: list[list[str]], header: int | None
) -> tuple[int | None, dict[str, int]]:
    """--columns: headings or numbers in the order head, relation, tail, label; or each role."""
    meanings = [
        "label" if bare(word) in LABELS else MEANINGS.get(bare(word), ("",))[0] for word in words
    ]
    kept = [i for i, word in enumerate(words) if word.lower() not in SKIP]
    by_role = {meanings[i]: i for i in kept}
    are_roles = len(by_role) == len(kept) and set(by_role) - {"label"} == set(COLUMNS)
    if len(kept) not in (3, 4) or len({words[i].casefold() for i in kept}) < len(kept):
        raise KgtutorError("--columns needs three different columns, and perhaps a label column.")
    order = [meanings[i] for i in kept] if are_roles else ROLES
    wanted = [words[i].casefold() for i in kept]
    if all(word.isdecimal() and int(word) for word in wanted):
        return header, dict(zip(order, (int(word) - 1 for word in wanted), strict=False))
    for index, row in enumerate(top[:50]):
        cells = [cell.casefold() for cell in row]
        if set(wanted) <= set(cells):
            roles = dict(zip(order, map(cells.index, wanted), strict=False))
            if are_roles and order[:3] != COLUMNS and sorted(roles, key=roles.__getitem__) != order:
                raise KgtutorError("--columns disagrees with the header; give column numbers.")
            return index, roles
    if are_roles:
        return header, by_role
    first = next(row for row in top[header or 0 :] if any(row))
    raise KgtutorError(
        f"--columns {','.join(words)} matches no header (the table starts with "
        f"{', '.join(filter(None, first))}); give headings, numbers from 1, or each column's role."
    )


def table_width(grid: Grid, header: int | None, filled: list[int], last_chosen: int) -> int:
    """In text, a row that is wider than the table has a bare separator inside a name."""
    if not grid.widths:
        return grid.cells.shape[1]
    filled = [row for row in filled if row < len(grid.widths)]
    widths = [grid.widths[row] for row in filled]
    counts = Counter([width for width in widths if width > 2] or widths)
    usual = max(sorted(counts), key=counts.__getitem__)
    width = max(usual if header is None else grid.widths[header], last_chosen + 1)
    body = grid.cells.iloc[0 if header is None else header + 1 :]
    overflowing = body.index[(body.iloc[:, width:].to_numpy() != "").any(1)]
    # Where the last column is a spare one, what is pushed over the edge may be an empty field.
    longer = [row for row in filled if row in body.index and grid.widths[row] > max(width, usual)]
    longer = longer if width > 3 else []
    for row in [*longer, *overflowing]:
        cells = [cell.strip() for cell in body.loc[row]]
        if any(cells[width - (row in longer) :]) and not cells[0].startswith("#"):
            shown = grid.separator.join(cells).rstrip(grid.separator)[:80]
            raise too_many_fields(f"row {row + 1} ({shown})", grid.separator)
    return min(width, grid.cells.shape[1])


def truth_of(cell: str) -> bool | None:
    plain = unicodedata.normalize("NFKC", cell).strip().casefold()
    return TRUTH.get(re.sub(r"(?<=\d)([.,]0+)?(e\+?0+)?$", "", plain))


def find_label(
    body: pd.DataFrame, names: list[str], spare: list[int], roles: dict[str, int]
) -> dict[str, int]:
    """A spare column that says which rows are false is never passed over in silence."""
    named, likely = [], []
    for column in spare:
        counts = body[column].value_counts().drop("", errors="ignore")
        truths = [truth_of(value) for value in counts.index[:SAMPLE]]
        heading = bare(names[column])
        if heading in LABELS:
            is_text = heading == "label" and len(truths) > 3 and set(truths) == {None}
            named += [column] * (bool(truths) and not is_text)
        elif heading not in ("id", "index") and set(truths) - {True}:
            others = counts.iloc[:SAMPLE][[truth is None for truth in truths]]
            share = (others.sum() + counts.iloc[SAMPLE:].sum()) / counts.sum()
            are_amounts = "-1" not in counts and all(map(is_amount, others.index))
            if share < (0.05 if are_amounts else 0.6) and (False in truths or not heading):
                likely.append(column)
    candidates = named or likely
    if len(candidates) == 1 and (named or not any(names)):
        return {"label": candidates[0]}
    if candidates:
        column = candidates[0]
        chosen = ",".join(str(roles[role] + 1) for role in COLUMNS if role in roles)
        raise KgtutorError(
            f"column {column + 1} {names[column]!r} may say which rows are false; give --columns "
            f"{chosen},{column + 1} if it does, or --columns {chosen},skip if not."
        )
    return {}


def is_amount(cell: str) -> bool:
    return bool(re.fullmatch(r"\s*\d[\d.,]*\s*", cell))


def require_usual_order(sample: pd.DataFrame, used: list[int], ignored: list[int]) -> None:
    """Relations are few, and it is heads and tails that share names. Is that so here?"""
    complete = sample[(sample[used[:3]] != "").all(axis=1)]
    values = [{cell.strip() for cell in complete[column].unique()} for column in used]
    if ignored and values[0] and not all(map(str.isdecimal, values[1])):
        is_label = all(truth_of(cell) is not None for cell in values[0])
        if is_label or (len(values[0]) == len(complete) and all(map(str.isdecimal, values[0]))):
            raise KgtutorError(
                "its first column holds numbers or labels, which may not be heads; say so with "
                f"--columns {'label' if is_label else 'skip'},head,relation,tail, or give "
                "--columns head,relation,tail."
            )
    first, middle, last = values[:3]
    rivals = [
        (2, last, first, 1.5, "head,tail,relation"),
        (0, first, last, 8, "relation,head,tail"),
    ]
    for place, rival, other, factor, order in rivals:
        shared, rival_shared = len(other & middle), len(other & rival)
        much_shared = 2 * shared >= len(middle) > 1 and len(rival) <= 2 * len(middle)
        overlaps = shared > rival_shared and (len(rival) <= len(middle) or much_shared)
        fewer = len(middle) >= max(factor * len(rival), len(rival) + 2) and shared >= rival_shared
        if overlaps or fewer:
            raise KgtutorError(
                f"column {used[place] + 1} ({', '.join(sorted(rival)[:3])}) looks more like the "
                f"relation than column {used[1] + 1} ({', '.join(sorted(middle)[:3])}); give "
                f"--columns {order} if it is, or --columns head,relation,tail if not."
            )
