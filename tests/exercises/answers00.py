"""Answers to lesson 00, implemented independently of its solutions and mistakes."""

import numpy as np

CORRECT_ANSWERS = [
    ("line_predictions", lambda x, w, b: [b + value * w for value in x]),
    ("line_predictions", lambda x, w, b: np.polyval([w, b], x)),
    ("broadcast_shape", "(C)"),
    ("column_minus_row", lambda p, y: p.squeeze() - y),
    ("column_minus_row", lambda p, y: (p - y.reshape(-1, 1)).flatten()),
    ("column_minus_row", lambda p, y: np.diag(p - y)),
]
INCORRECT_ANSWERS = [
    ("line_predictions", "bias-left-out", lambda x, w, b: [value * w for value in x]),
    ("line_predictions", "misplaced-bracket", lambda x, w, b: w * x + w * b),
    ("line_predictions", "weight-and-bias-swapped", lambda x, w, b: np.polyval([b, w], x)),
    ("line_predictions", None, lambda x, w, b: w * x - b),
    ("column_minus_row", "every-pair", lambda p, y: np.subtract.outer(p.ravel(), y)),
    ("column_minus_row", "still-a-column", lambda p, y: p - y.reshape(-1, 1)),
    ("column_minus_row", "flattened-too-late", lambda p, y: (p - y).reshape(-1)),
    ("column_minus_row", "flattened-too-late", lambda p, y: (p - y).T[0]),
    ("column_minus_row", "wrong-sign", lambda p, y: y - p.flatten()),
    ("column_minus_row", "row-for-column", lambda p, y: p[0] - y),
    ("column_minus_row", None, lambda p, y: p[:, 0] + y),
]
