"""The form that selects a table, its target and its features."""

import os
from collections.abc import Sequence
from typing import Any

import ipywidgets as widgets
import pandas as pd
from IPython.display import display

from course_utils import datasets
from course_utils.display.html import render_block, render_lines
from course_utils.display.widgets import close_widget_tree, make_mime_bundle, retain_until_rerun
from course_utils.picker.file_input import FileInput
from course_utils.regression.column_selection import (
    find_column,
    find_excluded_columns,
    get_numeric_values,
)
from course_utils.regression.fitting import fit, select_default_features
from course_utils.tables import Table, load_table

MIN_ROW_COUNT = 15  # so that the test set, a fifth of them, has three


class Picker:
    """Choose a file and its columns. The arguments fill in the form, and so survive a restart.

    With no `path` it starts on the penguins. `options` are those of `read_table`.
    """

    def __init__(
        self,
        path: str | os.PathLike[str] = "",
        target: str | None = None,
        features: Sequence[str] | None = None,
        **options: Any,
    ) -> None:
        self._requested_target, self._options = target, options
        self._requested_features = [features] if isinstance(features, str) else list(features or ())
        self._file_name, self._error, self._is_loading = "", "", False
        self._table, self._selection_notes = Table(pd.DataFrame()), list[str]()
        self.path_box = FileInput(os.fspath(path), self._open_file, self._show_upload_status)
        self.target_box = widgets.Dropdown(description="Target")
        self.features_box = widgets.SelectMultiple(description="Features", rows=6)
        self.readout = widgets.HTML()
        columns = widgets.HBox([self.target_box, self.features_box])
        self._box = widgets.VBox([self.path_box, columns, self.readout])
        self._open_file(require_columns=True)
        self.target_box.observe(lambda _: self._validate_selection(), "value")
        self.features_box.observe(lambda _: self._validate_selection(), "value")

    @property
    def target(self) -> str:
        return self.target_box.value

    @property
    def features(self) -> list[str]:
        return [name for name in self.features_box.value if name != self.target]

    def choice(self) -> tuple[pd.DataFrame, str, list[str]]:
        """The whole table, the target and the features, if the lesson can run on them."""
        if self._error:
            raise ValueError(self._error)
        return self._table.frame.reset_index(drop=True), self.target, self.features

    def close(self) -> None:
        close_widget_tree(self._box)

    def _get_path(self) -> str:
        return self.path_box.value.strip().strip("\"'")  # Windows copies a path with quotes

    def _clear_table(self, file_name: str) -> None:
        self._is_loading = True
        self._file_name, self._table, self._selection_notes = file_name, Table(pd.DataFrame()), []
        self.features_box.value = ()  # or the browser looks for the selection in an empty list
        self.target_box.options = self.features_box.options = ()

    def _show_upload_status(self, file_name: str, status: str) -> None:
        self._clear_table(file_name)
        self._show_status(status)

    def _open_file(self, require_columns: bool = False) -> None:
        """A file other than the call's own may lack the requested columns, and gets defaults."""
        source = self._get_path() or datasets.file("penguins")
        self._clear_table(os.path.basename(source))
        try:
            self._table = load_table(source, **self._options)
            self._select_columns(require_columns)
        except ValueError as error:  # Jupyter would hide an error in a callback in its log
            self._show_status(str(error))
            return
        finally:
            self._is_loading = False
        self._validate_selection()

    def _select_columns(self, require_columns: bool) -> None:
        table = self._table
        options = list(dict.fromkeys([*table.frame.select_dtypes("number"), *table.errors]))
        self.target_box.options = self.features_box.options = options
        if len(options) < 2:
            raise ValueError("This lesson needs two numeric columns, and the file has fewer.")
        targets = self._find_columns([self._requested_target], require_columns)
        features = self._find_columns(self._requested_features, require_columns)
        if not targets and not self._get_path():
            targets, features = ["body_mass_g"], features or list(datasets.PENGUIN_FEATURES)
        target = targets[0] if targets else _select_default_target(table, options)
        self.target_box.value = target
        if not features:  # a column with an error starts unselected, and the form shows the error
            errors = [label for label in table.errors if label != target]
            valid = Table(table.frame.drop(columns=errors), [], table.errors, table.unnamed_columns)
            features = list(
                select_default_features(valid, target, self._selection_notes)[0].columns
            )
        self.features_box.value = [label for label in features if label != target]

    def _find_columns(self, names: Sequence[str | None], require_columns: bool) -> list[str]:
        labels = []
        for name in filter(None, names):
            try:
                label = find_column(self._table, name)
                if label not in self.target_box.options:
                    get_numeric_values(self._table, label)  # raises, and says why
                labels.append(label)
            except ValueError:
                if require_columns:
                    raise
        return labels

    def _validate_selection(self) -> None:
        """Fit at once, so that an error shows in the form and not later in the lesson."""
        if self._is_loading:
            return
        try:
            if not self.features or self.target is None:
                raise ValueError("Choose a target, and at least one other column as a feature.")
            names = [*self.features, self.target]
            frame = pd.DataFrame({name: get_numeric_values(self._table, name) for name in names})
            row_count = fit(frame, self.target, self.features).rows_used
            if row_count < (required_count := max(MIN_ROW_COUNT, 2 * len(names))):
                raise ValueError(
                    f"Too few rows to split: {row_count} are complete, and the lesson needs "
                    f"{required_count}. Choose fewer features or another file, or use `fit`."
                )
        except ValueError as error:
            self._show_status(str(error))
        else:
            self._show_status("")

    def _show_status(self, error: str) -> None:
        self._error = error
        notes = [*self._table.notes, *self._selection_notes, *map(str, self._table.errors.values())]
        lines = [repr(self), *(note for note in notes if note not in error)]
        if not error:
            lines.append("✓ Ready. Now run the cells below.")
        if os.path.isfile(path := self._get_path()) and path.endswith(self._file_name):
            lines.append(f"To keep this file after a restart, write {self._format_call()}")
        self.readout.value = render_block(render_lines(lines))

    def _format_call(self) -> str:
        selection = {"target": self.target, "features": self.features} if self.features else {}
        keywords = [f"{name}={value!r}" for name, value in (selection | self._options).items()]
        return f"Picker({', '.join([repr(self._get_path()), *keywords])})"

    def __repr__(self) -> str:
        if self._error:
            return f"⚠ {self._file_name}: {self._error}"
        return f"{self._file_name}: predict {self.target} from {', '.join(self.features)}."

    def _ipython_display_(self) -> None:
        """Show the form, with a line of text for readers who have no kernel."""
        retain_until_rerun(self)
        text = f"File picker (run the cell to use it).\n{self!r}"
        display(make_mime_bundle(self._box, text), raw=True)


def _select_default_target(table: Table, options: list[str]) -> str:
    """The last usable column that has a value in most rows."""
    excluded, counts = find_excluded_columns(table), table.frame[options].count()
    usable = [x for x in options if x not in excluded and 2 * counts[x] > counts.max()]
    return ([x for x in usable if x not in table.errors] or usable or options)[-1]
