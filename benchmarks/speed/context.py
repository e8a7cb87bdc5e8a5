"""The state and the result table that the speed benchmarks share."""

from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from ausculta.runtime.runner import Runner


@dataclass
class BenchmarkContext:
    """The directories and runner of a benchmark run, and the titles of the rows whose outputs differed."""

    data_directory: Path
    temporary_directory: Path
    runner: Runner
    mismatches: list = field(default_factory=list)
    _path_counter: count = field(default_factory=count)

    def allocate_path(self):
        """Return an unused path, for an output or a cold cache."""
        return self.temporary_directory / f"new{next(self._path_counter)}"

    def report_comparison(self, title, baseline_seconds, ausculta_seconds, comment, *, outputs_match):
        """Print a row with both timings. `outputs_match` is None if the outputs cannot be compared."""
        if outputs_match is None:
            comment += "; not compared"
        elif not outputs_match:
            self.mismatches.append(title)
        print(
            f"| {title} | {_format_duration(baseline_seconds)} | {_format_duration(ausculta_seconds)} "
            f"| {baseline_seconds / ausculta_seconds:.1f} | {comment} |",
            flush=True,
        )

    def report_timing(self, title, ausculta_seconds, comment=""):
        """Print a row that has no baseline."""
        print(f"| {title} | | {_format_duration(ausculta_seconds)} | | {comment} |", flush=True)


def _format_duration(seconds):
    for unit, unit_seconds, min_value in (("days", 86_400, 3), ("h", 3600, 1), ("s", 1, 0.1)):
        if seconds >= min_value * unit_seconds:
            return f"{float(f'{seconds / unit_seconds:.3g}'):g} {unit}"
    return f"{1000 * seconds:.3g} ms"
