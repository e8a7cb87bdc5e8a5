"""The progress-reporting hook. Algorithms report through it and never print."""

from typing import Protocol


class Progress(Protocol):
    """A receiver of progress updates and notices."""

    def step(self, stage: str, done: int, total: int) -> None:
        """Report that `done` of the `total` items of `stage` are complete."""

    def note(self, message: str) -> None:
        """Report `message` to the user immediately."""


class NullProgress:
    """A `Progress` that discards all updates."""

    def step(self, stage: str, done: int, total: int) -> None:
        """Discard the update."""

    def note(self, message: str) -> None:
        """Discard the message."""
