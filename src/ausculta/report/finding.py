"""The statements of a verdict, shared by the HTML reports and the terminal output."""

from dataclasses import dataclass
from typing import Literal

Severity = Literal["good", "bad", "unclear"]


@dataclass(frozen=True)
class Finding:
    """One statement of a verdict, with its supporting `detail` and optional `advice`."""

    severity: Severity
    headline: str
    detail: str
    advice: str = ""
    topic: str = ""
    """The machine-readable identifier of the finding in an audit's `summary.json`."""

    def to_dict(self) -> dict[str, str]:
        """Serialise the finding for `summary.json`. The keys are part of that file's format."""
        return {
            "tone": self.severity,
            "headline": self.headline,
            "detail": self.detail,
            "advice": self.advice,
            "topic": self.topic,
        }
