"""The catalog, the rule engine, and the conventions that rules and metrics follow."""

import ast
import re
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from course_utils import diagnostics
from course_utils.diagnostics import catalog
from course_utils.diagnostics.record import Record
from course_utils.diagnostics.rules import RULES, evaluate_rules
from course_utils.diagnostics.rules.registry import Evidence, record_rule
from tests.diagnostics.corpus import diagnose_loop
from tests.lessons import ROOT

KINDS = sorted(
    (value for value in vars(catalog).values() if isinstance(value, catalog.Kind)),
    key=lambda kind: kind.priority,
)
PACKAGE = Path(diagnostics.__file__).parent
RULE_AND_METRIC_FILES = sorted([*PACKAGE.glob("rules/**/*.py"), *PACKAGE.glob("metrics/*.py")])


def evaluate_matching_rules(rules):
    """The findings if each of `rules` has evidence, whose message is the rule's sort key."""
    stubs = [
        rule._replace(check=lambda *_, key=rule.sort_key: Evidence(None, key, "")) for rule in rules
    ]
    return evaluate_rules(Record(), stubs)


def test_catalog_entries_match_registered_rules():
    assert set(KINDS) == {rule.kind for rule in RULES}
    assert {kind.lesson for kind in KINDS} <= set(catalog.LESSON_TITLES)


def test_docs_table_matches_catalog():
    page = (ROOT / "docs" / "diagnose.md").read_text(encoding="utf-8")
    rows = re.findall(r"^\| `([a-z]+(?:-[a-z]+)+)` \|.*\| (.*) \| (.*) \|$", page, flags=re.M)
    expected = {}
    for kind in KINDS:
        lessons, priorities = expected.setdefault(kind.id, (set(), set()))
        lessons.add(f"{kind.lesson:02}")
        priorities.add(f"{kind.priority}{'†' * kind.is_symptom}")
    assert {row[0]: (set(row[1].split(", ")), set(row[2].split(", "))) for row in rows} == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(RULES), min_size=1, unique=True))
def test_findings_are_the_first_match_and_every_other_cause(rules):
    first, *others = sorted(rules, key=lambda rule: rule.sort_key)
    expected = {first.kind.id: first.sort_key}
    for rule in others:
        if not rule.kind.is_symptom:
            expected.setdefault(rule.kind.id, rule.sort_key)
    actual = [(finding.kind, finding.message) for finding in evaluate_matching_rules(rules)]
    assert actual == list(expected.items())


def test_duplicate_priority_and_rank_is_rejected():
    rule_count = len(RULES)
    with pytest.raises(ValueError, match=f"priority={catalog.LR_TOO_HIGH.priority}.*rank=1"):
        record_rule(catalog.LR_TOO_HIGH)(lambda record: None)
    assert len(RULES) == rule_count


def test_linear_baseline_is_solved_once_per_run(monkeypatch):
    record = diagnose_loop("lr-too-high, the thirty points, repaired").record
    solve, calls = np.linalg.lstsq, []
    monkeypatch.setattr(np.linalg, "lstsq", lambda *a, **k: calls.append(a) or solve(*a, **k))
    evaluate_rules(record)
    assert len(calls) == len(record.runs) == 1


def test_structural_rules_are_not_given_statistics():
    """With the parameter annotated as `RunStructure`, mypy rejects any use of a statistic."""
    paths = list(PACKAGE.glob("rules/structural/*.py"))
    assert paths and not [path for path in paths if "RunMetrics" in path.read_text("utf-8")]


def iter_literal_thresholds(node, allowed=(0, 1, 2)):
    """Numbers in `node` other than 0, 1, and a 2 outside a comparison, as in `len(x) // 2`."""
    if isinstance(node, ast.Constant) and type(node.value) in (int, float):
        if node.value not in allowed:
            yield node.lineno, node.value
    elif not (isinstance(node, ast.keyword) and node.arg in ("rank", "digits")):
        is_factor = isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult)
        is_strict = isinstance(node, ast.Compare) or is_factor and allowed == (0, 1)
        for child in ast.iter_child_nodes(node):
            yield from iter_literal_thresholds(child, (0, 1) if is_strict else (0, 1, 2))


@pytest.mark.parametrize("path", RULE_AND_METRIC_FILES, ids=lambda p: f"{p.parent.name}/{p.name}")
def test_every_threshold_has_a_name_and_a_comment(path):
    source = path.read_text(encoding="utf-8")
    for node in ast.parse(source).body:
        if not isinstance(node, ast.Assign):
            assert list(iter_literal_thresholds(node)) == []
        elif list(iter_literal_thresholds(node, allowed=())):
            assert "  # " in source.splitlines()[node.lineno - 1], ast.unparse(node)
