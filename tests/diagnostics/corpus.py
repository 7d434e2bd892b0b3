"""Parse the training loops in loops/*.txt, and run one under `diagnose`.

A loop starts with `### kind: name`. A line that ends in `# bug` belongs only to the faulty
version, and one that ends in `# fix` only to the repaired one. The kind `healthy` has one version.
"""

import ast
import contextlib
import copy
import io
import math
import re
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import nn, optim
from torch.utils.data import DataLoader, TensorDataset

from course_utils import datasets, diagnose


class Loop(NamedTuple):
    name: str
    kind: str | None
    source: str


def _parse_loops(path):
    parts = re.split(r"^### ([\w-]+): (.*)\n", path.read_text(encoding="utf-8"), flags=re.M)
    for kind, name, text in zip(parts[1::3], parts[2::3], parts[3::3]):
        if kind == "healthy":
            yield Loop(name, None, text)
        else:
            yield Loop(f"{kind}, {name}", kind, re.sub(r".*# fix\n", "", text))
            yield Loop(f"{kind}, {name}, repaired", None, re.sub(r".*# bug\n", "", text))


LOOP_FILES = sorted((Path(__file__).parent / "loops").glob("*.txt"))
LOOPS = [loop for path in LOOP_FILES for loop in _parse_loops(path)]


def get_loop_source(name):
    return next(loop.source for loop in LOOPS if loop.name == name)


def iter_batches(x, y, size=16):
    order = torch.randperm(len(x))
    return zip(x[order].split(size), y[order].split(size))


def make_mlp(outputs=1, inputs=3, activation=nn.ReLU):
    return nn.Sequential(nn.Linear(inputs, 16), activation(), nn.Linear(16, outputs))


def train_model(model, optimizer, x, y, epochs=60, loss_fn=nn.functional.mse_loss, size=None):
    """A correct loop: full-batch, or with mini-batches of `size`."""
    for _ in range(epochs):
        for xb, yb in iter_batches(x, y, size) if size else [(x, y)]:
            optimizer.zero_grad()
            loss_fn(model(xb), yb).backward()
            optimizer.step()


def make_namespace():
    """The globals of every loop: 96 rows of 3 features, with several types of target."""
    torch.manual_seed(0)
    X = torch.randn(96, 3)
    y = X @ torch.tensor([[2.0], [-1.0], [0.5]]) + 1.5 + 0.1 * torch.randn(96, 1)
    data = dict(X=X, y=y, x=X[:, 0].clone(), t=2 * X[:, 0] + 3 + 0.1 * torch.randn(96))
    data |= dict(classes=X.argmax(1), binary_labels=(y > 1.5).float())
    data |= dict(y_sine=torch.sin(2 * X[:, :1]))
    modules = dict(torch=torch, nn=nn, optim=optim, F=nn.functional, np=np, math=math, copy=copy)
    modules |= dict(S=optim.lr_scheduler, datasets=datasets)
    helpers = dict(iter_batches=iter_batches, make_mlp=make_mlp, train_model=train_model)
    helpers |= dict(DataLoader=DataLoader, TensorDataset=TensorDataset)
    w, b = torch.zeros(1, requires_grad=True), torch.zeros(1, requires_grad=True)
    return data | modules | helpers | dict(w=w, b=b, __name__="__main__")


def diagnose_source(source, loop_only=False):
    """The report on `source`. With `loop_only`, the code before its first loop is not recorded."""
    body = ast.parse(source).body
    loop_indices = (index for index, node in enumerate(body) if isinstance(node, ast.For))
    start = next(loop_indices, 0) if loop_only else 0
    setup, recorded = (
        compile(ast.Module(part, []), "<cell>", "exec") for part in (body[:start], body[start:])
    )
    namespace = make_namespace()
    with contextlib.redirect_stdout(io.StringIO()), warnings.catch_warnings(action="ignore"):
        exec(setup, namespace)
        with contextlib.suppress(Exception), diagnose() as report:
            exec(recorded, namespace)
    return report


def diagnose_loop(name):
    return diagnose_source(get_loop_source(name))
