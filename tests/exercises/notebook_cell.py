"""Define an answer as a notebook cell would: in its own globals, with retrievable source."""

import itertools
import linecache
import textwrap

import numpy as np
import torch

_cell_numbers = itertools.count()


def run_cell(source, **variables):
    """Execute `source` with `variables` as globals, and return its last function or class."""
    source, filename = textwrap.dedent(source).strip("\n") + "\n", f"<cell {next(_cell_numbers)}>"
    linecache.cache[filename] = (len(source), None, source.splitlines(True), filename)
    namespace = {"np": np, "torch": torch, "nn": torch.nn, **variables}
    exec(compile(source, filename, "exec"), namespace)
    return list(namespace.values())[-1]
