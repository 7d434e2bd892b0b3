"""Facts about an answer that its results do not show, read from its bytecode."""

import dis
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType, FunctionType
from typing import Any

from course_utils._internal.tracebacks import is_user_file


def find_global_variables(answer: Any) -> dict[str, Any]:
    """The variables that `answer` or its helper functions read from a notebook's other cells.

    Modules, stateless callables and UPPER_CASE constants are not variables. `X` and `W` are.
    """
    variables = {}
    for function in _find_user_functions(answer):
        for name, value in _get_read_globals(function).items():
            is_constant = len(name) > 1 and name.isupper()
            is_helper = inspect.ismodule(value) or callable(value) and not is_trainable(value)
            if not is_constant and not is_helper:
                variables[name] = value
    return variables


def is_trainable(value: Any) -> bool:
    """Whether `value` is an optimizer, a model with parameters, or a tensor in a graph."""
    if inspect.isclass(value) or isinstance(value, range | slice):
        return False
    if inspect.ismethod(getattr(value, "parameters", None)):
        return bool(list(value.parameters()))
    return hasattr(value, "step") or getattr(value, "requires_grad", None) is True


def count_operations(answer: Any) -> int:
    """How many operators, calls and attribute assignments `answer` contains."""
    return sum(
        instruction.opname in ("BINARY_OP", "CALL", "CALL_KW", "STORE_ATTR")
        for function in _find_user_functions(answer)
        for instruction in _iter_instructions(function.__code__)
    )


def _find_user_functions(answer: Any) -> list[FunctionType]:
    """The user's functions that are reachable from `answer`, methods and helpers included."""
    functions, pending, visited = [], [answer], {}
    while pending:
        value = pending.pop()
        if id(value) in visited:
            continue
        visited[id(value)] = value
        if inspect.isclass(value):
            pending += [*vars(value).values(), *value.__bases__]
        elif inspect.isfunction(value) and is_user_file(value.__code__.co_filename):
            functions.append(value)
            pending += _get_read_globals(value).values()
            for cell in value.__closure__ or ():
                with suppress(ValueError):  # the cell is empty
                    pending.append(cell.cell_contents)
        elif isinstance(value, partial):
            pending.append(value.func)
        elif callable(value):  # a decorated function, a bound method or a callable object
            pending += [getattr(value, name, None) for name in ("__wrapped__", "__func__")]
            pending.append(type(value))
    return functions


def _get_read_globals(function: FunctionType) -> dict[str, Any]:
    """The globals that `function` reads and never assigns."""
    instructions = list(_iter_instructions(function.__code__))
    assigned = {op.argval for op in instructions if op.opname == "STORE_GLOBAL"}
    names = [op.argval for op in instructions if op.opname == "LOAD_GLOBAL"]
    namespace = function.__globals__
    return {name: namespace[name] for name in names if name in namespace and name not in assigned}


def _iter_instructions(code: CodeType) -> Iterator[dis.Instruction]:
    yield from dis.get_instructions(code)
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _iter_instructions(constant)
