"""`fit` against least squares, and its errors for data that it cannot fit."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from course_utils import datasets, fit
from course_utils.problems import LeastSquares
from course_utils.regression import solver

PENGUINS = datasets.file("penguins")
FEATURES = list(datasets.PENGUIN_FEATURES)


def make_frame(row_count=40):
    return pd.DataFrame(
        np.random.default_rng(0).normal(size=(row_count, 3)), columns=["a", "b", "y"]
    )


def get_parameters(result):
    return [*result.coefficients.values(), result.intercept]


def test_penguins():
    result = fit(PENGUINS, "body_mass_g", FEATURES)
    x, y = datasets.penguins()
    problem = LeastSquares(x, y)
    np.testing.assert_allclose(get_parameters(result), problem.solution(), rtol=1e-10)
    assert result.r_squared == pytest.approx(1 - problem.loss(problem.solution()) / y.var())
    assert (result.rows_used, result.rows_dropped, result.converged) == (342, 2, True)
    assert all(note in repr(result) for note in result.notes) and len(result.notes) == 1


@given(st.integers(0, 999), st.integers(1, 8), st.sampled_from([30, 9000]))
def test_equals_least_squares_on_correlated_badly_scaled_columns(seed, d, n):
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n, d)) + 3 * rng.normal(size=(n, 1))
    x = (z + rng.uniform(-1e3, 1e3, d)) * 10.0 ** rng.integers(-8, 9, d)
    y = z.sum(axis=1) + rng.normal(size=n)
    frame = pd.DataFrame(np.column_stack([x, y]))
    frame.iloc[::7, 0] = np.nan
    is_complete = frame[0].notna()
    expected = LeastSquares(x[is_complete], y[is_complete]).solution()
    np.testing.assert_allclose(get_parameters(fit(frame, d)), expected, rtol=1e-8)


def test_coefficients_come_from_descent_and_not_from_the_closed_form(monkeypatch):
    expected = fit(make_frame(), "y")
    monkeypatch.setattr(solver.GramObjective, "solve_closed_form", lambda self: np.ones(2))
    actual = fit(make_frame(), "y")
    assert actual.coefficients == expected.coefficients and not actual.converged


def make_polynomial_frame(x, degree):
    columns = {f"x{k}": x**k for k in range(1, degree + 1)}
    return pd.DataFrame(columns | {"y": 1 + sum(columns.values())})


def test_an_ill_conditioned_problem_stays_accurate():
    result = fit(make_polynomial_frame(np.arange(21.0), 5), "y")
    assert result.converged and result.condition > solver.MAX_GRAM_CONDITION_NUMBER
    np.testing.assert_allclose(get_parameters(result), 1, rtol=1e-6)


def test_a_problem_over_the_step_limit_stops_early_with_a_note():
    result = fit(make_polynomial_frame(np.linspace(3, 9, 60), 9), "y")
    assert not result.converged and result.steps < 3000
    assert "'x9'" in result.notes[-1] and result.notes[-1] in repr(result)


def test_default_features_and_excluded_columns():
    extra = {"No": range(1, 41), "userId": range(500, 580, 2), "k": 0.1, "t": "x", "e": np.nan}
    frame = make_frame().assign(day=range(40), date=range(45_000, 45_040), **extra)
    result = fit(frame, "y")
    assert list(result.coefficients) == ["a", "b", "day"]
    assert all(repr(name) in str(result.notes) for name in [*extra, "date"])
    assert list(fit(datasets.file("thirty_points"), "y").coefficients) == ["x"]


def test_a_column_that_varies_only_in_dropped_rows_is_left_out():
    frame = make_frame().assign(k=[1] + [0] * 39)
    frame.loc[0, "a"] = np.nan
    assert list(fit(frame, "y").coefficients) == ["a", "b"]


@pytest.mark.parametrize(
    "frame, features, message",
    [
        (make_frame().assign(y="heavy"), None, "'y' contains text"),
        (make_frame().assign(a=pd.Timestamp("2024")), ["a"], "'a' contains text or dates"),
        (make_frame().rename(columns={"a": "alpha"}), ["alhpa"], "Did you mean 'alpha'"),
        (make_frame(2), None, "Too few rows"),
        (make_frame(0), None, "Too few rows"),
        (make_frame(0), ["a"], "Too few rows"),
        (make_frame().assign(a=np.nan), ["a"], "40 in 'a'"),
        (make_frame(), ["a", "a"], "duplicated"),
        (make_frame(), ["a", "y"], "both the target and a feature"),
        (make_frame(), [], "no numeric column"),
        (make_frame().assign(c=lambda t: t.a), ["a", "c"], "'a', 'c' are collinear"),
        (
            make_frame().assign(c=lambda t: t.a - 1.8 * t.b + 1e6),
            [*"abc"],
            "'a', 'b', 'c' are collinear",
        ),
        (make_frame().assign(a=0.1), ["a", "b"], "'a' is constant"),
        (make_frame().assign(y=0.1), None, "'y' is constant"),
        (make_frame().assign(a=[np.inf, *range(39)]), None, "'a' contains infinity"),
        (
            make_frame().assign(a=["tall", *range(39)]),
            None,
            "'a' contains numbers, but row 0 has 'tall'",
        ),
        (
            make_frame().set_axis(["a", "a", "y"], axis=1),
            ["a"],
            "More than one column is named 'a'",
        ),
        ([[1, 2]], None, "path or a DataFrame"),
    ],
)
def test_bad_input_names_its_cause(frame, features, message):
    with pytest.raises(ValueError, match=message):
        fit(frame, "y", features)


def test_errors_in_other_columns_do_not_matter():
    result = fit(b"x;mixed;ambiguous;y\n1;2;1,234;3\n2;oops;2,345;5\n3;4;3,456;7\n", "Y", "x")
    assert get_parameters(result) == pytest.approx([2, 1]) and result.rows_used == 3


def test_a_dataframe_of_any_types_is_read_and_left_unchanged():
    clean = make_frame().round(2).assign(k=[0, 1, 1, 0] * 10)
    clean.loc[3, "b"] = np.nan
    mixed = clean.astype({"b": "Float64", "k": bool}).assign(a=clean.a.map("${}".format))
    before = mixed.copy()
    assert get_parameters(fit(mixed, "y")) == get_parameters(fit(clean, "y"))
    pd.testing.assert_frame_equal(mixed, before)


def test_predict():
    frame = make_frame()
    result = fit(frame, "y")
    expected = frame.assign(y=1) @ get_parameters(result)
    for data in (frame[["b", "a"]], frame[["a", "b"]].to_numpy(), frame.to_csv().encode()):
        np.testing.assert_allclose(result.predict(data), expected)
    for row in (dict(frame.iloc[0]), frame.iloc[0], frame.iloc[0, :2].tolist()):
        assert result.predict(row) == pytest.approx([expected[0]])
    assert np.isnan(result.predict({"a": np.nan, "b": 1}))
    with pytest.raises(ValueError, match="no column 'a'"):
        result.predict({"b": 1})
    with pytest.raises(ValueError, match="shape"):
        result.predict([1, 2, 3])


@pytest.mark.parametrize("features", [["$\\a$ <i>"], None])
def test_plots_show_the_data_and_names_stay_text(features):
    frame = make_frame().rename(columns={"a": "$\\a$ <i>", "y": "<script>$\\y$"})
    y = frame.iloc[:, 2]
    result = fit(frame, y.name, features)
    assert "<script>" not in result._repr_html_() and "<i>" not in result._repr_html_()
    plots = [result.plot_loss(), result.plot_fit(), result.plot_residuals()]
    for ax, values in zip(plots, [result.losses, y, y - result.predict(frame)]):
        ax.figure.canvas.draw()  # a formula with \a in it would raise
        np.testing.assert_allclose(ax.lines[0].get_ydata(), values)


def test_no_copy_of_a_large_table_is_made():
    frame = make_frame(300_000)
    fit(make_frame(), "y")
    tracemalloc.start()
    fit(frame, "y")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < frame.memory_usage().sum() / 4


@pytest.mark.parametrize(
    "name", ["역ID", "학번", "zip", "ZipCode", "user_id", "Roll No.", "우편번호", "Unnamed: 3"]
)
def test_identifiers_are_not_default_features(name):
    frame = make_frame().assign(**{name: np.arange(40) ** 2 + 1000})
    assert list(fit(frame, "y").coefficients) == ["a", "b"]
    assert list(fit(frame, "y", ["a", name]).coefficients) == ["a", name]


@pytest.mark.parametrize("name", ["paid", "COVID", "humid", "number", "codes", "room_no"])
def test_names_that_resemble_identifiers_are_features(name):
    frame = make_frame().assign(**{name: np.arange(40) ** 2 % 7})
    assert list(fit(frame, "y").coefficients) == ["a", "b", name]


@pytest.mark.parametrize("order", ["abt", "atb", "tab"])
def test_a_total_of_other_columns_is_left_out(order):
    frame = make_frame().assign(t=lambda f: f.a + f.b)[[*order, "y"]]
    result = fit(frame, "y")
    assert result.coefficients == pytest.approx(fit(frame, "y", ["a", "b"]).coefficients)
    assert "'t'" in result.notes[0]


def test_each_redundant_column_is_left_out():
    dummies = pd.get_dummies(np.arange(40) % 3, prefix="k")
    frame = make_frame().assign(copy=lambda f: 1.8 * f.a + 32).join(dummies)
    assert list(fit(frame, "y").coefficients) == ["a", "b", "k_0", "k_1"]


def test_sparse_columns_are_left_out_until_most_rows_remain():
    frame = make_frame().assign(c=lambda f: f.a**2, d=lambda f: f.b**2, e=lambda f: f.b**3)
    frame.loc[3:, "c"] = frame.loc[:9, "d"] = frame.loc[25:, "e"] = np.nan
    result = fit(frame, "y")
    assert (list(result.coefficients), result.rows_used) == (["a", "b", "d"], 30)


def test_features_missing_in_the_same_rows_are_kept():
    frame = make_frame()
    frame.loc[10:, ["a", "b"]] = np.nan
    assert list(fit(frame, "y").coefficients) == ["a", "b"]


def test_an_unnamed_column_is_not_a_default_feature():
    content = make_frame().rename(columns={"b": ""}).to_csv(index=False).encode()
    assert list(fit(content, "y").coefficients) == ["a"]
    assert list(fit(content, "y", ["a", "col2"]).coefficients) == ["a", "col2"]


def test_large_coefficients_print_with_no_exponent_and_align_beside_hangul():
    frame = pd.DataFrame(
        {"면적": [1, 2, 3, 5], "y": [4_539_000, 8_578_000, 12_617_000, 20_695_000]}
    )
    lines = repr(fit(frame, "y")).splitlines()[1:3]
    assert [line.split()[0] for line in lines] == ["4039000", "500000"]
    assert lines[0].index("면적") == lines[1].index("(intercept)")
