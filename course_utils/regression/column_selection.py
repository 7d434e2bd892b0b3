"""Resolve column names, and decide which columns may be default features."""

import difflib
import re
from typing import Any

import numpy as np
from pandas.api.types import is_numeric_dtype

from course_utils._internal.validation import Array
from course_utils.tables import Table
from course_utils.tables.cells import normalize_text

MAX_LISTED_COLUMNS = 40
SPREADSHEET_DATE_RANGE = (20_000, 60_000)  # days since 1900: from 1954 to 2064
# These match a name in lower case with its words separated by spaces: "userID" is "user id".
_IDENTIFIER = re.compile(
    r"(.*[^a-z])?(id|code|zip|zipcode|postcode|fips|plz)|id .*|.*번호|.*코드|[학사군]번"
)
_DATE = re.compile(r"(.* )?(date|datum|날짜|일자)")
_ROW_INDEX = re.compile(r"col1|#|n|(.* )?(no|nr|num|number)|index|idx|row.*|obs.*|번호|순번|연번")
_PANDAS_UNNAMED = re.compile(r"unnamed: ?\d+")


def find_column(table: Table, name: Any) -> Any:
    """The column label that `name` refers to. Spaces and letter case only break ties."""
    labels = list(table.frame.columns)
    if name in labels:
        return name
    keys, key = [normalize_text(x).casefold() for x in labels], normalize_text(name).casefold()
    if keys.count(key) == 1:
        return labels[keys.index(key)]
    if duplicates := [x for x, other in zip(labels, keys) if other.split(" (col")[0] == key]:
        raise ValueError(f"More than one column is named {name!r}. Choose from {duplicates}.")
    similar = difflib.get_close_matches(key, keys, 1) or [other for other in keys if key in other]
    suggestion = f" Did you mean {labels[keys.index(similar[0])]!r}?" if similar else ""
    listed = ", ".join(map(repr, labels[:MAX_LISTED_COLUMNS]))
    listed += ", ..." if len(labels) > MAX_LISTED_COLUMNS else ""
    message = f"There is no column {name!r}.{suggestion} The columns are {listed}."
    raise ValueError(" ".join([message, *table.notes]))


def get_numeric_values(table: Table, label: Any) -> Array:
    """One column as floats, with NaN for missing values. It may share memory with the frame."""
    if label in table.errors:
        raise table.errors[label]
    column = table.frame[label]
    if not is_numeric_dtype(column):
        raise ValueError(
            f"Column {label!r} contains text or dates, such as {str(column.dropna().iloc[0])!r}, "
            "and a regression needs numbers. Choose another column, or convert this one."
        )
    return column.to_numpy(float)


def find_excluded_columns(table: Table) -> dict[Any, str]:
    """{label: reason} for each column that is no default feature, whatever the target."""
    reasons = {}
    is_pair = table.frame.shape[1] == 2  # then even a row index must serve as the feature
    for label, column in table.frame.items():
        name = re.sub(r"(?<=[a-z])(?=[A-Z])|[_.-]", " ", str(label)).lower().strip()
        if not is_pair and (label in table.unnamed_columns or _PANDAS_UNNAMED.fullmatch(name)):
            reasons[label] = "it has no name"
        elif not is_numeric_dtype(column):
            if label not in table.errors:  # excluding it would hide its error
                reasons[label] = "text or dates"
        elif reason := _get_exclusion_reason(name, column.to_numpy(float), is_pair):
            reasons[label] = reason
    return reasons


def _get_exclusion_reason(name: str, values: Array, is_pair: bool) -> str | None:
    head = values[:100]
    if len(set(head[~np.isnan(head)])) < 2:  # most columns need no full pass
        present = values[~np.isnan(values)]
        if (present == present[:1]).all():
            return "constant" if present.size else "empty"
    # 1, 2, 3, ... alone proves nothing: it may be the day, or the x of the thirty points.
    if _ROW_INDEX.fullmatch(name) and values[0] in (0, 1) and (np.diff(values) == 1).all():
        return None if is_pair else "a row index"
    low, high = SPREADSHEET_DATE_RANGE
    if _DATE.fullmatch(name) and not ((values <= low) | (values >= high)).any():
        return "dates, stored as a spreadsheet's serial numbers"
    is_serial_number = name.endswith(" no") and len(np.unique(values)) == len(values)
    if (is_serial_number or _IDENTIFIER.fullmatch(name)) and not (values % 1 > 0).any():
        return "an identifier" if np.nanmax(values) > 1 else None  # has_id is an indicator
    return None
