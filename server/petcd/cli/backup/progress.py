"""Shows how a long restore is going: as a bar on a terminal, and otherwise as lines for a log."""

import sys
import time

from petcd.cli.console.formatting import size
from petcd.cli.console.streams import print_error
from petcd.cli.snapshot.output import ProgressBar

_LINE_EVERY_S = 5.0


class ProgressReport(ProgressBar):
    def __init__(self) -> None:
        super().__init__()
        self._printed_s = time.monotonic()

    def __call__(self, stage: str, done_bytes: int, total_bytes: int) -> None:
        super().__call__(stage, done_bytes, total_bytes)
        if time.monotonic() - self._printed_s > _LINE_EVERY_S and not sys.stderr.isatty():
            self._printed_s = time.monotonic()
            print_error(
                f"{stage}: {size(done_bytes)} of {size(total_bytes)}" if total_bytes else stage
            )
