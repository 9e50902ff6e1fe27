"""The glossary: every term has its Chinese, and every link has its term."""

import re

from kgtutor.paths import PACKAGE

PAGE = (PACKAGE / "course" / "web" / "site" / "glossary.md").read_text("utf-8")
INTRODUCTION, _, BODY = PAGE.partition(":sorted:\n")
ENTRIES = [each.partition("\n")[::2] for each in BODY.strip("`\n").split("\n\n")]


def test_every_term_has_its_chinese_and_its_chapter():
    chinese = r'<span lang="zh-Hans">[^<]*[\u4e00-\u9fff][^<]*</span>†?'
    entry = rf"  {chinese} · \S.* \(\d+(, \d+)*\)"
    assert len(ENTRIES) > 100 and "model-translated" in INTRODUCTION
    assert [term for term, text in ENTRIES if not re.fullmatch(entry, text)] == []


def test_terms_stay_in_english_since_anchors_are_made_from_them():
    terms = {term.lower() for term, _ in ENTRIES}
    assert len(terms) == len(ENTRIES) and all(map(str.isascii, terms))
    assert {x.lower() for x in re.findall(r"\{term\}`(?:[^`<]*<)?([^`>]+)>?`", BODY)} <= terms
