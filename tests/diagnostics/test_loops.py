"""A faulty loop has its cause as the first finding, and a correct loop has no finding."""

import random

import pytest

from course_utils.diagnostics.rules import RULES, evaluate_rules
from tests.diagnostics.corpus import LOOPS, diagnose_source


@pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.name)
def test_first_finding_is_expected_kind_in_any_rule_order(loop):
    has_setup = "\nfor " in loop.source and (loop.kind or loop.name.startswith("report"))
    for loop_only in (False, True) if has_setup else (False,):
        report = diagnose_source(loop.source, loop_only)
        assert report.finished, report
        if loop.kind:
            assert [finding.kind for finding in report.findings][:1] == [loop.kind], report
            assert report.findings[0].line
            for rules in RULES[::-1], random.Random(loop.name).sample(RULES, len(RULES)):
                assert evaluate_rules(report.record, rules) == report.findings
        else:
            assert not report.findings and not report.record.failure, report


def test_every_kind_has_a_faulty_loop():
    assert {loop.kind for loop in LOOPS} - {None} == {rule.kind.id for rule in RULES}
