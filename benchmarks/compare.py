"""Run `ausculta compare`, and print its resource usage and its tables as Markdown.

python -m benchmarks.compare DATA -o OUT --cache NEW_DIRECTORY [other options of compare]
"""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path

import pandas as pd

from benchmarks.timing import run_module


def format_markdown_table(table: pd.DataFrame) -> str:
    """Return `table` as a Markdown table."""
    rows = [list(table.columns), ["---"] * table.shape[1], *table.to_numpy().tolist()]
    return "\n".join("| " + " | ".join(map(str, row)) + " |" for row in rows)


def measure_disk_usage_mb(*directories: str) -> float:
    """Return the size of `directories`, from `du`, which tolerates files that are deleted during the scan."""
    lines = subprocess.run(["du", "-sk", *directories], capture_output=True, text=True).stdout.splitlines()
    return sum(int(line.split()[0]) for line in lines) * 1024 / 1e6


def main(arguments: list[str]) -> None:
    """Run `compare` with `arguments`, sampling its disk usage every 2 s."""
    cache_directory, peak_disk_mb = arguments[arguments.index("--cache") + 1], 0.0
    with tempfile.TemporaryDirectory() as temporary_directory, ThreadPoolExecutor(1) as pool:
        os.environ["TMPDIR"] = temporary_directory
        future = pool.submit(run_module, "ausculta", "compare", *arguments)
        while wait([future], timeout=2).not_done:
            peak_disk_mb = max(peak_disk_mb, measure_disk_usage_mb(cache_directory, temporary_directory))
    command_result = future.result()
    print(
        f"{command_result.seconds / 60:.1f} min, {peak_disk_mb:.0f} MB peak disk usage, "
        f"{command_result.format_resource_usage(cache_directory)}"
    )
    for path in sorted(Path(arguments[arguments.index("-o") + 1], "tables").glob("table*.csv")):
        table = pd.read_csv(path, dtype=str, keep_default_na=False).replace("^'", "", regex=True)
        print(f"\n### {path.stem}\n\n{format_markdown_table(table)}")


if __name__ == "__main__":
    main(sys.argv[1:])
