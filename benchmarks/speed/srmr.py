"""Time SRMR against SRMRpy's slow variant, reimplemented with SciPy's filters."""

from functools import partial

from ausculta.audio.srmr import compute_srmr
from benchmarks.timing import load_speech, measure_on_all_cores
from tests.audio.reference_srmr import compute_reference_srmr


def run_benchmark(context):
    """Time both implementations on 6 s and 75 s of speech."""
    for duration_seconds in (6, 75):
        clip = load_speech(context.data_directory / "librispeech", duration_seconds)
        (baseline_seconds, expected), (ausculta_seconds, actual) = (
            min(measure_on_all_cores(context.runner, partial(measure, clip)) for _ in range(2))
            for measure in (compute_reference_srmr, compute_srmr)
        )
        relative_error = abs(actual / expected - 1)
        context.report_comparison(
            f"SRMR, {duration_seconds} s",
            baseline_seconds,
            ausculta_seconds,
            f"error {relative_error:.0e}",
            outputs_match=relative_error < 1e-3,
        )
