"""Shows how a long step is going: as a bar on a terminal, and otherwise as lines for a log."""

import sys
import time
from typing import TYPE_CHECKING, NoReturn

from petcd.cli.console.formatting import size
from petcd.cli.console.streams import print_error

if TYPE_CHECKING:
    from tqdm import tqdm

_LINE_EVERY_S = 5.0


class ProgressReport:
    """A Progress that writes to standard error, one stage at a time."""

    def __init__(self) -> None:
        self._on_terminal = sys.stderr.isatty()
        self._printed_s = time.monotonic()
        self._bar: tqdm[NoReturn] | None = None
        self._stage = ""

    def __call__(self, stage: str, done_bytes: int, total_bytes: int) -> None:
        if self._on_terminal:
            self._draw(stage, done_bytes, total_bytes)
        elif time.monotonic() - self._printed_s > _LINE_EVERY_S:
            self._printed_s = time.monotonic()
            print_error(
                f"{stage}: {size(done_bytes)} of {size(total_bytes)}" if total_bytes else stage
            )

    def _draw(self, stage: str, done_bytes: int, total_bytes: int) -> None:
        if self._bar is None or stage != self._stage:
            from tqdm import tqdm

            self.close()
            self._stage = stage
            self._bar = tqdm(desc=stage, total=total_bytes, unit="B", unit_scale=True, leave=False)
        self._bar.total = total_bytes
        self._bar.update(done_bytes - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None
