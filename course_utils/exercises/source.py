"""The source code of a solution, as it would be written in a lesson's cell."""

import ast
import inspect
import linecache
import re
import textwrap
from collections.abc import Iterator
from typing import Any


def format_source(solution: Any) -> str:
    """The source with its comments, and without decorators or type annotations."""
    text = re.sub(r"  # type: ignore.*", "", _find_source(solution))
    source = text.encode()  # ast counts columns in bytes
    line_offsets = [0] + [match.end() for match in re.finditer(b"\n", source)]
    annotations = sorted(_find_annotations(text), key=lambda a: (a[0].lineno, a[0].col_offset))
    for node, delimiter in reversed(annotations):
        start = line_offsets[node.lineno - 1] + node.col_offset
        before = source[: source.rindex(delimiter.strip(), 0, start)].rstrip()
        after = source[line_offsets[node.end_lineno - 1] + node.end_col_offset :]
        source = before + (re.sub(b"^ = ", b"=", after) if delimiter == b":" else after)
    # Without its annotations, a wrapped signature fits on one line again.
    wrapped_signature = re.compile(r"(def \w+\()\n([^#]*?),?\s*\):")
    text = wrapped_signature.sub(lambda m: f"{m[1]}{' '.join(m[2].split())}):", source.decode())
    return text.rstrip()


def _find_source(solution: Any) -> str:
    """`inspect.getsource` finds no class in a notebook cell, and cannot isolate a lambda."""
    members = vars(solution).values() if inspect.isclass(solution) else [solution]
    for function in filter(inspect.isfunction, map(inspect.unwrap, members)):
        lines = linecache.getlines(function.__code__.co_filename, function.__globals__)
        for node in ast.walk(ast.parse("".join(lines))):
            if isinstance(node, ast.Lambda) and _is_definition(node, solution):
                return f"answer = {ast.unparse(node)}"
            if isinstance(node, ast.FunctionDef | ast.ClassDef) and _is_definition(node, solution):
                return textwrap.dedent("".join(lines[node.lineno - 1 : node.end_lineno]))
    raise ValueError(f"solution={solution!r} has no source code. Define it in a cell or a file.")


def _is_definition(node: ast.Lambda | ast.FunctionDef | ast.ClassDef, solution: Any) -> bool:
    first_line = min(part.lineno for part in [node, *getattr(node, "decorator_list", [])])
    if isinstance(node, ast.ClassDef) or inspect.isclass(solution):
        return first_line == getattr(solution, "__firstlineno__", None)
    code = inspect.unwrap(solution).__code__
    parameters = tuple(argument.arg for argument in node.args.posonlyargs + node.args.args)
    return (first_line, parameters) == (code.co_firstlineno, code.co_varnames[: code.co_argcount])


def _find_annotations(source: str) -> Iterator[tuple[Any, bytes]]:
    """Each annotation, with the delimiter that precedes it."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.arg) and node.annotation:
            yield node.annotation, b":"
        elif isinstance(node, ast.AnnAssign) and node.value:
            yield node.annotation, b": "
        elif isinstance(node, ast.FunctionDef) and node.returns:
            yield node.returns, b"->"
