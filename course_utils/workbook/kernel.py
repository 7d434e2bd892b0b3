"""An IPython extension that says what to run when a cell needs a name from a cell above it."""

from typing import Any


def load_ipython_extension(shell: Any) -> None:
    shell.set_custom_exc((NameError,), _show_name_error)


def _show_name_error(
    shell: Any, error_type: type, error: NameError, traceback: Any, tb_offset: int | None = None
) -> None:
    if error_type is NameError and error.name:  # an UnboundLocalError has another cause
        error.add_note(
            f"\nNo cell has defined `{error.name}` since the kernel started. If a cell above "
            "defines it, click this cell,\nchoose Run > Run All Above Selected Cell, and then run "
            "this cell again."
        )
    shell.showtraceback((error_type, error, traceback), tb_offset=tb_offset)
