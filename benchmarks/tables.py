"""`fit` against scikit-learn, and `read_table` against pandas, on a million rows of 20 features."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LinearRegression, SGDRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.timing import Row, measure_best_times, measure_peak_megabytes
from course_utils import fit, read_table

ROW_COUNT, FEATURE_COUNT = 1_000_000, 20
SCALES = np.logspace(-2, 3, FEATURE_COUNT)
MAX_GROWTH_RATIO = 13  # for ten times the rows, with a margin for the timer's noise and the cache


def make_synthetic_table() -> pd.DataFrame:
    """Every pair of features has correlation 0.9, and their scales span five powers of ten."""
    rng = np.random.default_rng(0)
    z = rng.normal(size=(ROW_COUNT, FEATURE_COUNT)) + 3 * rng.normal(size=(ROW_COUNT, 1))
    y = z @ rng.uniform(0.5, 2, FEATURE_COUNT) + rng.normal(size=ROW_COUNT)
    return pd.DataFrame((z + 20) * SCALES).add_prefix("x").assign(y=y).copy()


def measure_scaling(
    name: str, large: Callable[[], object], small: Callable[[], object]
) -> Iterator[Row]:
    baseline_label = "100,000 rows"
    measured, baseline = measure_best_times(large, small, rounds=3)
    yield Row(
        f"{name}, time for 1,000,000 rows",
        measured,
        baseline_label,
        baseline,
        max_ratio=MAX_GROWTH_RATIO,
    )
    measured, baseline = measure_peak_megabytes(large), measure_peak_megabytes(small)
    label = f"{name}, peak memory for 1,000,000 rows"
    yield Row(label, measured, baseline_label, baseline, max_ratio=MAX_GROWTH_RATIO, unit="MB")


def benchmark_fit(table: pd.DataFrame) -> Iterator[Row]:
    x, y = table.drop(columns="y").to_numpy(), table["y"].to_numpy()
    # The reference is fitted on rescaled columns: on raw ones, the solver may drop the smallest.
    result, reference = fit(table, "y"), LinearRegression().fit(x / SCALES, y)
    np.testing.assert_allclose(
        [*result.coefficients.values(), result.intercept],
        [*reference.coef_ / SCALES, reference.intercept_],
        rtol=1e-8,
    )
    measured, stochastic, exact = measure_best_times(
        partial(fit, table, "y"),
        partial(make_pipeline(StandardScaler(), SGDRegressor(random_state=0)).fit, x, y),
        partial(LinearRegression().fit, x, y),
        rounds=3,
    )
    label = "`fit`, 1,000,000 × 20 in memory, to 8 digits"
    yield Row(label, measured, "`StandardScaler` + `SGDRegressor`", stochastic, min_speedup=5)
    yield Row(label, measured, "`LinearRegression`", exact, min_speedup=2)
    yield from measure_scaling(
        "`fit`", partial(fit, table, "y"), partial(fit, table[: ROW_COUNT // 10], "y")
    )


def benchmark_read_table(table: pd.DataFrame) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as directory:
        large, small = Path(directory, "large.csv"), Path(directory, "small.csv")
        for path, part in ((large, table), (small, table[: ROW_COUNT // 10])):
            np.savetxt(path, part.to_numpy(), "%.7g", ",", header=",".join(table), comments="")
        measured, baseline = measure_best_times(
            partial(read_table, large), partial(pd.read_csv, large), rounds=3
        )
        label = "`read_table`, a clean CSV of 1,000,000 × 21"
        yield Row(label, measured, "`pandas.read_csv`", baseline)
        yield from measure_scaling(
            "`read_table`", partial(read_table, large), partial(read_table, small)
        )


def run_benchmarks() -> Iterator[Row]:
    table = make_synthetic_table()
    yield from benchmark_fit(table)
    yield from benchmark_read_table(table)
