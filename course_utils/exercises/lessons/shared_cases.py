"""Cases that the exercises of several lessons use."""

import numpy as np

from course_utils.exercises.execution import Case


def make_line_cases() -> list[Case]:
    """One, two and seven samples. w and b are nonzero, since a zero would mask some mistakes."""
    x, y = np.random.default_rng(1).normal(1, 2, (2, 7))
    return [
        dict(w=0.5, b=1.5, x=np.array([3.0]), y=np.array([5.0])),
        dict(w=2.0, b=-1.0, x=np.array([1.0, 2.0]), y=np.array([4.0, 1.0])),
        dict(w=-1.3, b=0.7, x=x, y=y),
    ]
