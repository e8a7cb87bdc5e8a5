"""Runtime options shared by all commands."""

from collections.abc import Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from ausculta.runtime.cluster import Scheduler
from ausculta.runtime.progress import Progress
from ausculta.runtime.runner import Runner, open_runner


@dataclass(frozen=True)
class RuntimeConfig:
    """The compute device, cache directory, Dask scheduler and progress hook of a command."""

    device: str = "auto"
    cache: str | Path | None = None
    scheduler: Scheduler | None = None
    progress: Progress | None = None

    def open_runner(self, notes: Sequence[str] = ()) -> AbstractContextManager[Runner]:
        """Report `notes` to `progress`, and return a context manager that yields a runner."""
        return open_runner(cache=self.cache, scheduler=self.scheduler, progress=self.progress, notes=notes)
