"""Time pooling, steering and a `full` audit of ADReSSo's size against transformers with hooks."""

from functools import partial

import numpy as np
import torch
import transformers

from ausculta.audit.null_distribution import estimate_null_by_sampling, sample_random_directions
from ausculta.models.encoder import DEFAULT_BACKBONE, EncoderSpec
from ausculta.models.encoder.kernels import ComputeConfig, Linear
from ausculta.models.pretrained import resolve_model_directory
from benchmarks.timing import load_speech, measure_on_all_cores, measure_wall_time
from tests.reference_models import ReferenceEncoder, compute_relative_error

RECORDING_COUNT, CONDITION_COUNT, DIRECTION_COUNT, SELECTED_LAYER, STEERED_LAYER = 166, 16, 100, 8, 5
REGION_SECONDS = (0.5, 1, 1.5, 2, 3, 4, 6, 10, 17, 30)
# The values of audit/cost_estimation.py, which match counts in audits of real speech.
KNOT_COUNT, RECOMPUTED_FRACTION, HARDENING_COPY_COUNT = 3, 0.15, 12


def measure_peak_gflops(runner, dtype):
    """Return the throughput of a large matrix product in `dtype` on all cores, in GFLOP/s."""
    linear, inputs = (
        Linear(torch.randn(3072, 768), None, ComputeConfig(torch.device("cpu"), dtype)),
        torch.randn(1024, 768).to(dtype),
    )
    seconds = min(measure_on_all_cores(runner, lambda: [linear(inputs).shape for _ in range(10)])[0] for _ in range(3))
    return 20 * 1024 * 768 * 3072 / seconds / 1e9


def estimate_gflop(block_count, hidden_size, regions):
    """Return the GFLOP of a forward pass over `regions` through the front end and `block_count` blocks."""
    frame_counts = np.array([(len(region) - 80) // 320 for region in regions])
    return (frame_counts * (98e6 + block_count * (24 * hidden_size**2 + 4 * frame_counts * hidden_size))).sum() / 1e9


def count_null_evaluations():
    """Return the number of direction-recording pairs that the sampled null evaluates on realistic cosines."""
    rng, pair_counts = np.random.default_rng(0), []
    cosine_table = (
        rng.standard_normal(100)
        + rng.normal(0, 0.6, (RECORDING_COUNT, 1, 1))
        + rng.normal(0, 0.85, (RECORDING_COUNT, 1, 100))
    )
    cosine_table = cosine_table + np.linspace(0, 0.5, CONDITION_COUNT)[:, None] * rng.standard_normal(100)

    def get_cosines(row_indices, direction_indices):
        pair_counts.append(len(row_indices) * len(direction_indices))
        return cosine_table[row_indices][:, :, direction_indices]

    estimate_null_by_sampling(get_cosines, np.arange(RECORDING_COUNT), DIRECTION_COUNT)
    return sum(pair_counts)


def benchmark_encoder(context, name, model_directory):
    """Report pooling, steering and extrapolated audit times for the model in `model_directory`, labelled `name`."""
    runner, audio = context.runner, load_speech(context.data_directory / "librispeech", sum(REGION_SECONDS))
    spec, reference_encoder = EncoderSpec.from_name(str(model_directory)), ReferenceEncoder(model_directory)
    float32_encoder, fast_encoder = spec.load_model(), spec.with_fastest_precision().load_model()
    regions = np.split(audio, (16000 * np.cumsum(REGION_SECONDS[:-1])).astype(int))
    # Warm up each model before timing it.
    for pool in (reference_encoder.pool_layers, float32_encoder.pool_hidden_states, fast_encoder.pool_hidden_states):
        pool(regions[:2])
    peak_gflops = {
        encoder: measure_peak_gflops(runner, getattr(torch, encoder_spec.precision))
        for encoder, encoder_spec in ((float32_encoder, spec), (fast_encoder, spec.with_fastest_precision()))
    }
    seconds = {}
    for size_label, selected_regions in (("2 s", regions[3:4]), ("75 s", regions)):
        seconds[reference_encoder], expected = measure_wall_time(
            partial(reference_encoder.pool_layers, selected_regions), 3 if size_label == "2 s" else 1
        )
        for encoder, precision in (
            (float32_encoder, "float32"),
            (fast_encoder, spec.with_fastest_precision().precision),
        ):
            pool_regions = partial(encoder.pool_hidden_states, selected_regions)
            seconds[encoder], actual = (
                measure_wall_time(pool_regions, 3)
                if size_label == "2 s"
                else measure_on_all_cores(runner, pool_regions)
            )
            utilisation = (
                estimate_gflop(spec.block_count, spec.hidden_size, selected_regions)
                / seconds[encoder]
                / peak_gflops[encoder]
            )
            comment = (
                f"error {compute_relative_error(actual, expected):.0e}; "
                f"{utilisation:.0%} of {peak_gflops[encoder]:.0f} GFLOP/s"
            )
            outputs_match = compute_relative_error(actual, expected) < (1e-4 if precision == "float32" else 0.05)
            context.report_comparison(
                f"All layers, {name}, {size_label}, {precision}",
                seconds[reference_encoder],
                seconds[encoder],
                comment,
                outputs_match=outputs_match,
            )

    shifts = (2 * sample_random_directions(6, spec.hidden_size, 0)).astype(np.float32)
    hook_seconds, expected_displacement = measure_wall_time(
        lambda: (
            reference_encoder.pool_layers(regions, STEERED_LAYER, shifts[0])[SELECTED_LAYER] - expected[SELECTED_LAYER]
        )
    )
    clean_seconds, _ = measure_on_all_cores(runner, lambda: fast_encoder.pool_hidden_states(regions, SELECTED_LAYER))
    steering_seconds, actual = measure_on_all_cores(
        runner,
        lambda: fast_encoder.compute_steering_displacements(regions, {STEERED_LAYER: shifts}, SELECTED_LAYER)[
            STEERED_LAYER
        ],
    )
    shift_seconds = (steering_seconds - clean_seconds) / len(shifts)
    shift_count = CONDITION_COUNT * DIRECTION_COUNT
    error = compute_relative_error(actual[0], expected_displacement)
    utilisation = (
        (
            estimate_gflop(SELECTED_LAYER, spec.hidden_size, regions)
            - estimate_gflop(STEERED_LAYER, spec.hidden_size, regions)
        )
        / shift_seconds
        / peak_gflops[fast_encoder]
    )
    comment = f"extrapolated; error {error:.0e}; {utilisation:.0%} of {peak_gflops[fast_encoder]:.0f} GFLOP/s"
    title = f"{shift_count} random shifts, {name}, 75 s"
    context.report_comparison(
        title,
        shift_count * hook_seconds,
        clean_seconds + shift_count * shift_seconds,
        comment,
        outputs_match=error < 0.1,
    )

    # The participant and non-speech streams together have the duration of the full stream.
    stream_count, block_seconds = 2 * RECORDING_COUNT, shift_seconds / (SELECTED_LAYER - STEERED_LAYER)
    # One intervention from each layer below the selected layer, and one reversed.
    intervention_count = CONDITION_COUNT * (SELECTED_LAYER + 1)
    pass_count = (
        stream_count * (1 + CONDITION_COUNT + intervention_count + shift_count) + RECORDING_COUNT * HARDENING_COPY_COUNT
    )
    ausculta_seconds = stream_count * (
        # Two additional float32 passes recompute the steered decisions near the boundary.
        seconds[float32_encoder] * (1 + CONDITION_COUNT * RECOMPUTED_FRACTION + 2)
        + seconds[fast_encoder] * CONDITION_COUNT
        + 3 * clean_seconds
        + CONDITION_COUNT * (sum(range(SELECTED_LAYER + 1)) * block_seconds + shift_seconds)
        + KNOT_COUNT * shift_seconds * count_null_evaluations() / RECORDING_COUNT
    )
    ausculta_seconds += RECORDING_COUNT * HARDENING_COPY_COUNT * clean_seconds
    context.report_comparison(
        f"Whole `full` audit, {name}",
        pass_count * min(hook_seconds, seconds[reference_encoder]),
        ausculta_seconds,
        "extrapolated; encoder work only",
        outputs_match=None,
    )


def save_random_large_model(model_directory):
    """Save a randomly initialised HuBERT of the large architecture, and return `model_directory`."""
    dimensions = {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "intermediate_size": 4096}
    config = transformers.HubertConfig(
        **dimensions, do_stable_layer_norm=True, feat_extract_norm="layer", conv_bias=True
    )
    transformers.HubertModel(config).save_pretrained(model_directory)
    transformers.Wav2Vec2FeatureExtractor().save_pretrained(model_directory)
    return model_directory


def run_base_benchmark(context):
    """Time the default backbone."""
    benchmark_encoder(context, "base", resolve_model_directory(DEFAULT_BACKBONE))


def run_large_benchmark(context):
    """Time a random model of the large architecture."""
    benchmark_encoder(context, "large", save_random_large_model(context.allocate_path()))
