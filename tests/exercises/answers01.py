"""Answers to lesson 01, implemented independently of its solutions and mistakes."""

import numpy as np

from course_utils.datasets import thirty_points
from course_utils.problems import LeastSquares


def make_loss(reduce):
    return lambda w, b, x, y: reduce([w * p + b - q for p, q in zip(x, y)])


def make_fitter(compute_weight, sign=-1):
    return lambda x, y: [
        compute_weight(x, y),
        (sum(y) + sign * compute_weight(x, y) * sum(x)) / len(x),
    ]


def center(values):
    return values - sum(values) / len(values)


def compute_weight_from_sums(x, y):
    n = len(x)
    return (n * sum(x * y) - sum(x) * sum(y)) / (n * sum(x * x) - sum(x) ** 2)


def fit_with_in_place_centering(x, y):
    x_mean, y_mean = x.mean(), y.mean()
    x -= x_mean
    w = x @ y / (x @ x)
    return w, y_mean - w * x_mean


CORRECT_ANSWERS = [
    ("read_the_notation", 2 + 3 * 5),
    ("loss_on_paper", 4.67),
    ("loss_on_paper", 4.7),
    ("square_then_average", make_loss(lambda e: np.dot(e, e) / len(e))),
    ("square_then_average", lambda w, b, x, y: ((y - b - w * x) ** 2).mean()),
    ("closed_form", make_fitter(compute_weight_from_sums)),
    ("closed_form", make_fitter(lambda x, y: np.cov(x, y)[0, 1] / np.var(x, ddof=1))),
    ("closed_form", lambda x, y: np.polyfit(x, y, 1)),
]
INCORRECT_ANSWERS = [
    ("read_the_notation", "weight-and-bias-swapped", 2 * 5 + 3),
    ("read_the_notation", "bias-left-out", 3 * 5),
    ("loss_on_paper", "sum-not-mean", 1 + 4 + 9),
    ("loss_on_paper", "not-squared", (1 + 2 + 3) / 3),
    ("loss_on_paper", "square-of-mean", ((1 + 2 + 3) / 3) ** 2),
    ("loss_on_paper", "root-taken", 2.16),
    ("loss_on_paper", None, 4.5),
    ("square_then_average", "square-of-mean", make_loss(lambda e: (sum(e) / len(e)) ** 2)),
    ("square_then_average", "not-squared", make_loss(lambda e: sum(e) / len(e))),
    ("square_then_average", "absolute-error", make_loss(lambda e: sum(map(abs, e)) / len(e))),
    ("square_then_average", "sum-not-mean", make_loss(lambda e: np.dot(e, e))),
    ("square_then_average", "misplaced-bracket", lambda w, b, x, y: (w * x - y * y).mean() + b),
    ("square_then_average", None, make_loss(lambda e: np.dot(e, e) / len(e) / 2)),
    ("closed_form", "weight-and-bias-swapped", lambda x, y: np.polyfit(x, y, 1)[::-1]),
    ("closed_form", "means-not-subtracted", make_fitter(lambda x, y: sum(x * y) / sum(x**2))),
    ("closed_form", "divided-by-y", make_fitter(lambda x, y: compute_weight_from_sums(y, x))),
    (
        "closed_form",
        "mixed-divisors",
        make_fitter(lambda x, y: compute_weight_from_sums(x, y) / (1 - 1 / len(x))),
    ),
    ("closed_form", "wrong-sign", make_fitter(compute_weight_from_sums, sign=1)),
    ("closed_form", "mutates-input", fit_with_in_place_centering),
    ("closed_form", None, make_fitter(lambda x, y: (y[-1] - y[0]) / (x[-1] - x[0]))),
    ("square_then_average", "squared-twice", make_loss(lambda e: (np.dot(e, e) / len(e)) ** 2)),
    ("square_then_average", "caret-for-power", lambda w, b, x, y: np.mean((w * x + b - y) ^ 2)),
    (
        "closed_form",
        "sums-left-out",
        make_fitter(lambda x, y: center(x) * center(y) / center(x) ** 2),
    ),
    (
        "closed_form",
        "summed-too-early",
        make_fitter(lambda x, y: sum(center(x) * y) / sum(center(x)) ** 2),
    ),
    (
        "closed_form",
        "summed-too-early",
        make_fitter(lambda x, y: sum(center(x)) * sum(center(y)) / sum(center(x) ** 2)),
    ),
    (
        "closed_form",
        "bias-from-arrays",
        lambda x, y: (w := compute_weight_from_sums(x, y), y - w * x),
    ),
    ("square_then_average", "doubled-not-squared", make_loss(lambda e: 2 * sum(e) / len(e))),
    (
        "square_then_average",
        "data-ignored",
        lambda w, b, x, y: LeastSquares(*thirty_points()).loss([w, b]),
    ),
]
