"""Parse a learner's file into a table of numeric and text columns."""

from course_utils.tables.reader import Table, load_table, read_table

__all__ = ["Table", "load_table", "read_table"]
