"""Progress on standard error: bars on a terminal, plain lines elsewhere."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from ausculta.cli.keywords import translate_keywords
from ausculta.runtime.progress import NullProgress, Progress

if TYPE_CHECKING:
    import rich.progress

_LINE_INTERVAL_SECONDS = 30
_MIN_REPEATED_STAGE_SECONDS = 10


class _LineProgress:
    """Prints progress as lines. A repeated stage is printed only if it exceeds `_MIN_REPEATED_STAGE_SECONDS`."""

    def __init__(self) -> None:
        self._start_time = self._last_print_time = time.monotonic()
        self._finished_stages: set[str] = set()

    def step(self, stage: str, done: int, total: int) -> None:
        now = time.monotonic()
        if done == 0:
            self._start_time = self._last_print_time = now
        elif done < total:
            self._print_remaining_time(stage, done, total, now)
        elif stage not in self._finished_stages or now - self._start_time > _MIN_REPEATED_STAGE_SECONDS:
            self._finished_stages.add(stage)
            self.note(f"{stage}: {done}/{total} in {now - self._start_time:.0f} s")

    def _print_remaining_time(self, stage: str, done: int, total: int, now: float) -> None:
        if now - self._last_print_time > _LINE_INTERVAL_SECONDS:
            self._last_print_time = now
            self.note(f"{stage}: {done}/{total}, about {(now - self._start_time) * (total / done - 1):.0f} s left")

    def note(self, message: str) -> None:
        print(translate_keywords(message), file=sys.stderr, flush=True)


class _BarProgress(_LineProgress):
    """Shows a bar for the running stage, below the lines of the finished stages."""

    def __init__(self, display: "rich.progress.Progress") -> None:
        super().__init__()
        self._display, self._task_id = display, display.add_task("", visible=False)

    def step(self, stage: str, done: int, total: int) -> None:
        from rich.markup import escape

        if done == 0:
            self._display.reset(self._task_id, total=total, description=escape(stage))
        self._display.update(self._task_id, completed=done, visible=done < total)
        super().step(stage, done, total)

    def _print_remaining_time(self, stage: str, done: int, total: int, now: float) -> None:
        """Print nothing, because the bar shows the remaining time."""

    def note(self, message: str) -> None:
        self._display.console.print(translate_keywords(message), markup=False, highlight=False)


@contextmanager
def show_progress(quiet: bool) -> Iterator[Progress]:
    """Yield a progress reporter: a no-op if `quiet`, a bar if standard error is a terminal, and lines otherwise."""
    if quiet:
        yield NullProgress()
    elif sys.stderr.isatty():
        import rich.console
        import rich.progress

        with rich.progress.Progress(
            console=rich.console.Console(stderr=True), redirect_stdout=False, transient=True
        ) as display:
            yield _BarProgress(display)
    else:
        yield _LineProgress()
