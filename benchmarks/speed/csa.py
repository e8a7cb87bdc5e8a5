"""Time `csa` against an unoptimised PGD loop. Signed steps make any two runs diverge, so their losses are compared."""

from functools import partial

import numpy as np
import pandas as pd
import torch

from ausculta.audio.decode import read_audio
from ausculta.corpus.audio_view import DecodedView
from ausculta.corpus.load import load_corpus
from ausculta.protect.base import create_audio_protection
from benchmarks.baselines.pgd import compute_baseline_loss, run_baseline_pgd
from benchmarks.timing import measure_wall_time, run_module

NON_CUMULATIVE_SETTINGS = {"steps": 10, "step": 0.002, "cumulative": False}


def run_benchmark(context):
    """Time the method with two sets of settings, and the command with the published settings."""
    recordings = sorted(
        load_corpus(context.data_directory / "librispeech"), key=lambda recording: recording.info.seconds
    )
    shortest_views, longest_views = (
        [DecodedView(read_audio(recording.path), recording.segments) for recording in subset]
        for subset in (recordings[:1], recordings[-2:])
    )

    def run_ausculta(settings, views):
        method = create_audio_protection("csa", settings)

        def protect_view(view):
            return method.protect(view, np.random.default_rng(0))

        return context.runner.map(protect_view, views, "") if views[1:] else [protect_view(views[0])]

    def run_baseline(settings, views):
        return [run_baseline_pgd(view.samples, view.text, **settings) for view in views]

    def compute_total_loss(outputs, views):
        return sum(
            compute_baseline_loss(torch.tensor(output), view.text).item()
            for output, view in zip(outputs, views, strict=True)
        )

    run_ausculta({"steps": 1}, shortest_views), run_baseline({"steps": 1}, shortest_views)
    for name, settings, views in (
        ("as published", {"steps": 100}, shortest_views),
        ("10 steps without the sum", NON_CUMULATIVE_SETTINGS, shortest_views),
        ("10 steps without the sum", NON_CUMULATIVE_SETTINGS, longest_views),
    ):
        (baseline_seconds, expected), (ausculta_seconds, actual) = (
            measure_wall_time(partial(implementation, settings, views))
            for implementation in (run_baseline, run_ausculta)
        )
        initial_loss, baseline_loss, ausculta_loss = (
            compute_total_loss(outputs, views) for outputs in ([view.samples for view in views], expected, actual)
        )
        title = f"`csa`, {name}, {len(views)} x {len(views[0].samples) / 16_000:.0f} s"
        comment = f"loss from {initial_loss:.0f} to {ausculta_loss:.0f}; the baseline's to {baseline_loss:.0f}"
        context.report_comparison(
            title,
            baseline_seconds,
            ausculta_seconds,
            comment,
            outputs_match=abs(ausculta_loss - baseline_loss)
            < 0.25 * abs(initial_loss - baseline_loss) + 0.02 * initial_loss,
        )

    shortest_recording, manifest_path = recordings[0], context.temporary_directory / "csa.csv"
    pd.DataFrame({"path": [shortest_recording.path], "text": [shortest_recording.text]}).to_csv(
        manifest_path, index=False
    )
    baseline_seconds = run_module(
        "benchmarks.baselines.pgd", shortest_recording.path, shortest_recording.text, 100
    ).seconds
    options = ("--key", context.temporary_directory / "csa-key.csv", "--method", "csa", "--accept-leak")
    ausculta_seconds = run_module("ausculta", "protect", manifest_path, "-o", context.allocate_path(), *options).seconds
    context.report_comparison(
        f"`ausculta protect --method csa`, 1 x {shortest_recording.info.seconds:.0f} s",
        baseline_seconds,
        ausculta_seconds,
        "the published settings",
        outputs_match=None,
    )
