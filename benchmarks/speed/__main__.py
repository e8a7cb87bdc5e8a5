"""Time each feature against a baseline implementation of its paper, and compare their outputs where possible.

    python -m benchmarks.speed DATA [PART]...

DATA contains the open recordings. The `bench` extra is required. Both implementations may use every core. The exit code
is 1 if any outputs differ.
"""

import sys
import tempfile
from pathlib import Path

import transformers

from ausculta.runtime.cache import Cache
from ausculta.runtime.runner import Runner
from benchmarks.speed import attack, audit, commands, csa, degradations, encoder, predict, probes, protect, srmr, train
from benchmarks.speed.context import BenchmarkContext

BENCHMARKS = {
    "degradations": degradations.run_benchmark,
    "srmr": srmr.run_benchmark,
    "probes": probes.run_benchmark,
    "commands": commands.run_benchmark,
    "protect": protect.run_benchmark,
    "predict": predict.run_benchmark,
    "base": encoder.run_base_benchmark,
    "large": encoder.run_large_benchmark,
    "csa": csa.run_benchmark,
    "attack": attack.run_benchmark,
    "train": train.run_benchmark,
    "small-audit": audit.run_small_benchmark,
    "audit": audit.run_benchmark,
}


def main(data_directory, *benchmark_names):
    """Run the benchmarks in `benchmark_names`, or all, and print a Markdown table."""
    if unknown_names := set(benchmark_names) - set(BENCHMARKS):
        sys.exit(f"Unknown benchmark {min(unknown_names)!r}. Choose from: {', '.join(BENCHMARKS)}")
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    print("| Work | Baseline | Ausculta | Ratio | Check |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as temporary_directory:
        context = BenchmarkContext(
            Path(data_directory), Path(temporary_directory), Runner(Cache.from_directory(temporary_directory))
        )
        for name in benchmark_names or BENCHMARKS:
            BENCHMARKS[name](context)
    if context.mismatches:
        sys.exit(f"The outputs differ for: {'; '.join(context.mismatches)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
