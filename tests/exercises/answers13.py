"""Answers to lesson 13, implemented independently of its solutions and mistakes."""

import math

import numpy as np
import torch


def make_row_filter(is_kept):
    def complete_rows(x, y):
        rows = [
            i for i in range(len(y)) if is_kept(not math.isnan(sum(x[i])), not math.isnan(y[i]))
        ]
        return x[rows], y[rows]

    return complete_rows


def drop_separately(x, y):
    return [row for row in x if all(row == row)], y[y == y]


def sum_squares(values):
    return sum(value * value for value in values)


def compute_unexplained(p, a):
    return sum_squares(p - a) / sum_squares(a - a.mean())


def make_converter(target=True, mean=True, bias=True):
    def to_file_units(w, b, x_mean, x_std, y_mean, y_std):
        scale, shift = (y_std, y_mean * mean) if target else (1, 0)
        intercept = sum(w * (0 - x_mean) / x_std) * scale + b * (scale if bias else 1)
        return [list(scale * w / x_std), intercept + shift]

    return to_file_units


def rescale_twice(w, b, x_mean, x_std, y_mean, y_std):
    weights = y_std * w / x_std
    return weights, (b - sum(weights * x_mean)) * y_std + y_mean


def standardize(y):
    return (y - y.mean()) / y.std()


def make_trainer(scale=True, converts_back=True, shift=True, epochs=100):
    def fit_line(x, y):
        mean, std = (x.mean(0), x.std(0, correction=0)) if scale else (0, 1)
        w = torch.zeros(x.shape[1], 1, requires_grad=True)
        b = torch.zeros(1, requires_grad=True)
        optimizer = torch.optim.SGD([w, b], lr=0.2)
        for _ in range(epochs):
            (((x - mean) / std @ w + b - y) ** 2).mean().backward()
            optimizer.step()
            optimizer.zero_grad()
        weights = w.T / std if converts_back else w
        return weights, (b - (weights * mean).sum() if converts_back and shift else b).item()

    return fit_line


CORRECT_ANSWERS = [
    ("drop_the_gaps", make_row_filter(lambda x, y: x and y)),
    ("score_the_fit", lambda p, a: 1 - compute_unexplained(p, a)),
    ("file_units", make_converter()),
    ("whole_recipe", make_trainer()),
    ("copied_features", 1 / 4),
]
INCORRECT_ANSWERS = [
    ("drop_the_gaps", "gaps-dropped-apart", drop_separately),
    ("drop_the_gaps", "target-gaps-kept", make_row_filter(lambda x, y: x)),
    ("drop_the_gaps", "feature-gaps-kept", make_row_filter(lambda x, y: y)),
    ("drop_the_gaps", "or-for-and", make_row_filter(lambda x, y: x or y)),
    ("copied_features", "correlation-ignored", 2 / 2),
    ("copied_features", "best-rate-for-limit", 1 / 8),
    ("copied_features", "missing-factor-two", 2 / 4),
    ("score_the_fit", "share-unexplained", compute_unexplained),
    ("score_the_fit", "spread-of-predictions", lambda p, a: 1 - compute_unexplained(a, p)),
    (
        "score_the_fit",
        "squared-correlation",
        lambda p, a: np.polyfit(p, a, 1)[0] * np.polyfit(a, p, 1)[0],
    ),
    (
        "score_the_fit",
        "errors-centred",
        lambda p, a: 1 - compute_unexplained(p - p.mean(), a - a.mean()),
    ),
    ("score_the_fit", "std-for-variance", lambda p, a: 1 - compute_unexplained(p, a) * a.std()),
    ("score_the_fit", None, lambda p, a: max(0, 1 - compute_unexplained(p, a))),
    ("file_units", "target-still-scaled", make_converter(target=False)),
    ("file_units", "target-mean-left-out", make_converter(mean=False)),
    ("file_units", "bias-not-rescaled", make_converter(bias=False)),
    ("file_units", "weights-rescaled-twice", rescale_twice),
    ("file_units", "intercept-unchanged", make_converter(mean=False, bias=False)),
    ("score_the_fit", "sum-over-mean", lambda p, a: 1 - compute_unexplained(p, a) * len(a)),
    ("score_the_fit", "roots-compared", lambda p, a: 1 - compute_unexplained(p, a) ** 0.5),
    ("copied_features", "curvature-for-limit", 2 * 4),
    ("whole_recipe", "target-not-converted-back", lambda x, y: make_trainer()(x, standardize(y))),
    ("whole_recipe", "loss-broadcast", lambda x, y: make_trainer()(x, y.flatten())),
    ("whole_recipe", "diverged", make_trainer(scale=False)),
    ("whole_recipe", "not-converted-back", make_trainer(converts_back=False)),
    ("whole_recipe", "intercept-not-shifted", make_trainer(shift=False)),
    ("whole_recipe", "not-settled", make_trainer(epochs=7)),
    ("whole_recipe", None, make_trainer(epochs=1)),
    ("drop_the_gaps", "word-for-operator", lambda x, y: x[(x == x).all(1) and y == y]),
    ("copied_features", "bias-counted", 2 / 10),
    (
        "score_the_fit",
        "mean-of-predictions",
        lambda p, a: 1 - sum_squares(p - a) / sum_squares(a - p.mean()),
    ),
]
