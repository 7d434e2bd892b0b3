"""The web worker's Python modules, run in CPython."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_utils.publish.web.kernel import MAX_OUTPUT_LENGTH, run_cell
from course_utils.publish.web.prelude import select_prelude


def run_after(earlier_sources, source):
    return json.loads(run_cell(source, json.dumps(earlier_sources)))


@pytest.mark.parametrize(
    "earlier_sources",
    [
        ["import math", "result = math.floor(3.5)"],
        ["def f():\n    return scale", "scale = 3", "result = f()"],
        ["items = []", "for i in range(3):\n    items.append(i)", "result = len(items)"],
        ["table = {'a': [0]}", "table['a'][0] = 3", "result = table['a'][0]"],
        ["result = 1", "result += 2\nprint('not shown')"],
        ["%%diagnose\nresult = 1", "def broken(:", "return 1", "result = 3"],
        ["from math import missing_name, floor", "result = floor(3.5)"],
        ["result = 3", "while True:\n    unrelated = 1"],
    ],
)
def test_cell_sees_the_earlier_definitions_that_it_needs(earlier_sources):
    assert run_after(earlier_sources, "result")["text"] == "3\n"


def test_failed_earlier_statement_leaves_no_outdated_value():
    result = run_after(["x = 1", "import missing_module\nx = missing_module.x"], "x")
    assert result["text"].startswith("NameError")


def test_name_that_the_cell_defines_needs_no_prelude():
    assert select_prelude("answer = 2\nprint(answer)", ["answer = 1"]) == []


NAMES = st.sampled_from("abcd")
STATEMENTS = st.builds(
    str.format,
    st.sampled_from(["{0} = {1} + {2}", "{0} += {1}", "{0}.append(len({1}))"]),
    NAMES,
    NAMES,
    NAMES,
)


@given(st.lists(STATEMENTS, max_size=8), NAMES)
def test_prelude_gives_the_value_of_running_every_cell(statements, name):
    sources = ["a = [1]", "b = [2]", "c = [3]", "d = [4]", *statements]
    namespace = {}
    exec("\n".join(sources), namespace)
    assert run_after(sources, name)["text"] == f"{namespace[name]}\n"


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("print(1)\n1 / 0", "line 2"),
        ("def f(:", "SyntaxError"),
        ("raise SystemExit(3)", "SystemExit"),
        ("check('no_such_name', 1)", "no_such_name"),
    ],
)
def test_error_is_reported_as_text(source, expected):
    result = run_after([], source)
    assert expected in result["text"] and not result["passed"] and not result["markup"]


def test_output_is_truncated_and_the_result_is_kept():
    result = run_after([], "for _ in range(50_000):\n    print('line')\nhint('adam')")
    assert MAX_OUTPUT_LENGTH < len(result["text"]) < MAX_OUTPUT_LENGTH + 100
    assert result["markup"]
