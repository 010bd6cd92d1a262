"""Progress: bars on a terminal or in a notebook, and log lines for whoever listens."""

import logging
import time
from typing import Any

from tqdm.auto import tqdm

log = logging.getLogger("jnovelty")


class Bar(tqdm):
    """A progress bar on standard error, which shows only once the work has taken a second."""

    def __init__(self, *args: Any, **options: Any) -> None:
        options.pop("name", None)  # the hub client passes one, which tqdm refuses
        options.update(disable=None, delay=1, leave=False)
        super().__init__(*args, **options)

    def display(self, *args: Any, **options: Any) -> bool:
        """Draw the bar, unless the delay has yet to pass.

        The hub client redraws its bars itself, even when there is nothing to fetch.
        """
        return time.time() >= self.start_t + self.delay and super().display(*args, **options)


def bar(description: str, total: int | None, unit: str, initial: int = 0) -> Bar:
    """Return a progress bar over `total` units, of which `initial` are already done."""
    return Bar(desc=description, total=total, unit=unit, initial=initial)
