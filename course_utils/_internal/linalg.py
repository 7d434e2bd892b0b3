"""QR factorization of a matrix that is too tall to copy."""

from collections.abc import Iterable

import numpy as np

from course_utils._internal.validation import Array


def compute_r_factor(row_blocks: Iterable[Array], column_count: int) -> Array:
    """R in A = QR, where A is `row_blocks` stacked. |Rw| = |Aw| for every w, and R is small."""
    r_factor = np.empty((0, column_count))
    for block in row_blocks:
        r_factor = np.asarray(np.linalg.qr(np.vstack([r_factor, block]), mode="r"))
    return r_factor
