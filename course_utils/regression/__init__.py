"""Linear regression by gradient descent, on a learner's own table."""

from course_utils.regression.fitting import fit
from course_utils.regression.result import Fit

__all__ = ["Fit", "fit"]
