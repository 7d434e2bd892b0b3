"""The functions that a page calls in its web worker. Arguments and results are strings."""

import ast
import io
import json
import linecache
from contextlib import redirect_stderr, redirect_stdout
from typing import Any

from course_utils._internal.tracebacks import format_error
from course_utils.publish.web.prelude import select_prelude

MAX_OUTPUT_LENGTH = 20_000  # characters; an endless loop that prints must not exhaust memory

_sessions: dict[str, Any] = {}


class _BoundedOutput(io.StringIO):
    def write(self, text: str) -> int:
        capacity = MAX_OUTPUT_LENGTH - self.tell()
        if capacity >= 0:
            super().write(text[:capacity])
        if 0 <= capacity < len(text):
            super().write(f"\n[The output is truncated at {MAX_OUTPUT_LENGTH} characters.]\n")
        return len(text)


def handle_request(session_id: str, playground_name: str, request: str) -> str:
    """Pass a view's `request` to its session."""
    from course_utils.playgrounds.registry import create_session

    if session_id not in _sessions:
        _sessions[session_id] = create_session(playground_name)
    return _sessions[session_id].handle_request(request)


def run_cell(source: str, earlier_sources_json: str) -> str:
    """Run `source` as a notebook would after the earlier cells. Returns what the page shows."""
    from course_utils.exercises import check, hint, solution
    from course_utils.exercises.feedback import Feedback, Hint

    namespace = {"__name__": "__main__", "check": check, "hint": hint, "solution": solution}
    _run_prelude(source, json.loads(earlier_sources_json), namespace)
    output, value, markup, error_text = _BoundedOutput(), None, "", ""
    with redirect_stdout(output), redirect_stderr(output):
        try:
            value = _execute(source, "your cell", namespace)
            if type(value) in (Feedback, Hint):  # any other object's HTML is the visitor's text
                markup = value._repr_html_()
            elif value is not None:
                print(repr(value))
        except BaseException as error:  # including SystemExit, which would end the interpreter
            error_text = format_error(error)
    passed = type(value) is Feedback and value.passed
    return json.dumps({"text": output.getvalue() + error_text, "markup": markup, "passed": passed})


def _run_prelude(source: str, earlier_sources: list[str], namespace: dict[str, Any]) -> None:
    with redirect_stdout(_BoundedOutput()), redirect_stderr(_BoundedOutput()):
        for index, statement in enumerate(select_prelude(source, earlier_sources)):
            try:
                _execute(statement.source, f"earlier statement {index}", namespace)
            except (Exception, SystemExit):
                # Typically it needs torch. A NameError is then safer than an outdated value.
                for name in statement.binds:
                    namespace.pop(name, None)


def _execute(source: str, filename: str, namespace: dict[str, Any]) -> Any:
    """Execute `source`, and return the value of its last statement if that is an expression."""
    linecache.cache[filename] = (len(source), None, source.splitlines(keepends=True), filename)
    module = ast.parse(source, filename)
    last_expression: ast.expr = ast.Constant(None, lineno=1, col_offset=0)
    if module.body and isinstance(last_statement := module.body[-1], ast.Expr):
        module.body.pop()
        last_expression = last_statement.value
    exec(compile(module, filename, "exec"), namespace)
    return eval(compile(ast.Expression(last_expression), filename, "eval"), namespace)
