"""What `fit` returns, with its text, HTML and plots."""

import html
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from course_utils._internal.validation import Array, as_array
from course_utils.display.colors import COLORS
from course_utils.display.html import render_block, render_lines
from course_utils.regression.column_selection import find_column, get_numeric_values
from course_utils.tables import load_table

if TYPE_CHECKING:
    from matplotlib.axes import Axes


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class Fit:
    """A fitted linear model, in the table's own units."""

    target: Any
    coefficients: dict[Any, float]
    intercept: float
    r_squared: float
    rows_used: int
    rows_dropped: int
    converged: bool
    distance: float  # from least squares' standardized weights; relative, if they are above 1
    notes: list[str]
    condition: float  # after standardizing
    lr: float
    momentum: float
    losses: Array  # the MSE at the start and after each step
    _plot_sample: Array  # evenly spaced rows, of shape (features + 1, rows)

    @property
    def steps(self) -> int:
        return len(self.losses) - 1

    def predict(self, data: Any, **options: Any) -> Array:
        """One prediction per row of a file, DataFrame, dict or array; NaN if a value is missing."""
        names = list(self.coefficients)
        if isinstance(data, Mapping | pd.Series) and names[0] in data:
            data = pd.DataFrame({name: np.atleast_1d(value) for name, value in data.items()})
        if isinstance(data, str | os.PathLike | bytes | pd.DataFrame | Mapping):
            source = pd.DataFrame([data]) if isinstance(data, Mapping) else data
            table = load_table(source, **options)
            columns = [get_numeric_values(table, find_column(table, name)) for name in names]
        else:
            x = as_array(data, "data")
            x = x.reshape(-1, 1) if len(names) == 1 and x.ndim < 2 else np.atleast_2d(x)
            if x.shape[1:] != (len(names),):
                raise ValueError(f"data has shape {x.shape}. It needs the columns {names}.")
            columns = list(x.T)
        terms = (w * column for w, column in zip(self.coefficients.values(), columns))
        return np.asarray(sum(terms) + self.intercept)

    def plot_loss(self, ax: "Axes | None" = None) -> "Axes":
        """The MSE at each step."""
        from course_utils import plots

        title = "The descent converged" if self.converged else "The descent did not converge"
        return plots.losses({"Momentum": self.losses}, title=title, ax=ax)

    def plot_fit(self, ax: "Axes | None" = None) -> "Axes":
        """The line through the data; with several features, the target against its prediction."""
        x, y = self._plot_sample[:-1], self._plot_sample[-1]
        predicted, has_one_feature = self.predict(x.T), len(x) == 1
        horizontal = x[0] if has_one_feature else predicted
        name = next(iter(self.coefficients)) if has_one_feature else f"predicted {self.target}"
        title = f"The fit explains {self.r_squared:.0%} of the variance"
        return _plot_points_and_line(ax, horizontal, y, predicted, title, name, self.target)

    def plot_residuals(self, ax: "Axes | None" = None) -> "Axes":
        """Each row's target minus its prediction, against that prediction."""
        predicted = self.predict(self._plot_sample[:-1].T)
        residuals = self._plot_sample[-1] - predicted
        title = f"The RMSE is {_format_number(np.sqrt(self.losses[-1]), digits=4)}"
        name = f"predicted {self.target}"
        return _plot_points_and_line(
            ax, predicted, residuals, 0 * residuals, title, name, "actual − predicted"
        )

    def _format_coefficients(self) -> list[tuple[str, str]]:
        pairs = [*self.coefficients.items(), ("(intercept)", self.intercept)]
        return [(str(name), _format_number(value)) for name, value in pairs]

    def _format_summary(self) -> list[str]:
        state = "Converged in" if self.converged else "NOT CONVERGED after"
        distance = "under 1e-10" if self.distance < 1e-10 else f"{self.distance:.0e}"
        return [
            f"R² {self.r_squared:.4f}. Rows: {self.rows_used:,} used, "
            f"{self.rows_dropped:,} dropped.",
            f"{state} {self.steps:,} steps (lr {self.lr:.3g}, momentum {self.momentum:.3g}). "
            f"Distance from least squares: {distance}.",
            *self.notes,
        ]

    def __repr__(self) -> str:
        # The name comes last, since no padding aligns wide characters, such as Hangul.
        table = [f"{value:>14}  {name}" for name, value in self._format_coefficients()]
        return "\n".join([f"Coefficients for {self.target}", *table, *self._format_summary()])

    def _repr_html_(self) -> str:
        rows = "".join(
            f"<tr><td>{html.escape(name)}</td><td>{value}</td></tr>"
            for name, value in self._format_coefficients()
        )
        return render_block(
            f"<b>Coefficients for {html.escape(str(self.target))}</b>"
            f"<table><tr><th>column</th><th>coefficient</th></tr>{rows}</table>"
            + render_lines(self._format_summary())
        )


def _format_number(value: float, digits: int = 6) -> str:
    """At least `digits` significant digits, with no exponent for an amount such as a price."""
    return f"{value:.0f}" if 10 ** (digits - 1) <= abs(value) < 1e13 else f"{value:.{digits}g}"


def _plot_points_and_line(
    ax: "Axes | None", x: Array, y: Array, line: Array, title: str, x_name: Any, y_name: Any
) -> "Axes":
    from course_utils.plots import label, name_axes, style  # `fit` itself needs no matplotlib

    ax, extremes = style.get_or_create_axes(ax), [x.argmin(), x.argmax()]
    ax.plot(x, y, "o", color=COLORS["black"], markersize=4 if len(x) < 500 else 2, alpha=0.6)
    ax.plot(x[extremes], line[extremes], color=COLORS["blue"], linewidth=2.5)
    label(ax, title)
    name_axes(ax, x_name, y_name)
    return ax
