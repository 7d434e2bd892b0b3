"""A progress bar that appears only after a delay."""

import os
import time
from collections.abc import Iterator, Sequence
from importlib.util import find_spec

DISPLAY_DELAY_SECONDS = 1.0


def track_progress[Item](items: Sequence[Item], description: str) -> Iterator[Item]:
    """Yield `items`. tqdm is optional, and is imported only once the delay has elapsed."""
    deadline = time.monotonic() + DISPLAY_DELAY_SECONDS
    is_enabled = not os.environ.get("TQDM_DISABLE")  # tqdm's notebook bar ignores this variable
    for index, item in enumerate(items):
        if is_enabled and time.monotonic() > deadline:
            if find_spec("tqdm"):
                from tqdm.auto import tqdm

                yield from tqdm(items[index:], description, len(items), initial=index, leave=False)
                return
            is_enabled = False
        yield item
