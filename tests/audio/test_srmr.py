import tracemalloc

import numpy as np
import pandas as pd
import pytest
from scipy import signal

from ausculta.audio.decode import read_audio
from ausculta.audio.srmr import compute_srmr
from tests.audio.media import generate_harmonic_signal
from tests.audio.reference_srmr import compute_reference_srmr
from tests.voices import synthesise_text


def generate_noisy_signal(seconds, noise_std=0.003):
    clean = generate_harmonic_signal(seconds)
    return clean + np.random.default_rng(0).normal(0, noise_std, len(clean)).astype(np.float32)


def test_srmr_matches_toolbox_reference_value(shared_data):
    directory = shared_data / "reference" / "srmr"
    row = pd.read_csv(directory / "manifest.csv").query("fast == 0 and norm == 0 and implementation == 'SRMRToolbox'")
    samples = read_audio(directory / row["path"].item())
    assert compute_srmr(samples) == pytest.approx(row["expected_srmr"].item(), rel=1e-4)
    assert compute_reference_srmr(samples) == pytest.approx(row["expected_srmr"].item(), rel=1e-4)


@pytest.mark.parametrize(("seconds", "noise_std"), [(0.9, 0.003), (2.51, 0.2), (11.5, 0.003)])
def test_blockwise_srmr_matches_reference_implementation(seconds, noise_std):
    samples = generate_noisy_signal(seconds, noise_std)
    assert compute_srmr(samples) == pytest.approx(compute_reference_srmr(samples), rel=1e-3)


@pytest.fixture(scope="module")
def dry_speech():
    return synthesise_text("The boy is taking a biscuit from the jar, and the stool is about to tip over.")


def test_reverberation_reduces_srmr(dry_speech):
    impulse_response = np.random.default_rng(1).normal(size=16_000) * 10 ** (-3 * np.arange(16_000) / 16_000)
    assert compute_srmr(signal.fftconvolve(dry_speech, impulse_response).astype(np.float32)) < 0.7 * compute_srmr(
        dry_speech
    )


def test_srmr_is_invariant_to_gain(dry_speech):
    actual = [compute_srmr(dry_speech * np.float32(gain)) for gain in (1e-20, 1e20)]
    assert actual == pytest.approx([compute_srmr(dry_speech)] * 2, rel=1e-4)


@pytest.mark.parametrize(
    "samples", [generate_harmonic_signal(0), generate_harmonic_signal(0.25), 0 * generate_harmonic_signal(1)]
)
def test_srmr_of_short_or_silent_input_is_nan(samples):
    assert np.isnan(compute_srmr(samples))


def test_peak_memory_is_independent_of_duration():
    peak_bytes = []
    for seconds in (22, 22, 86):  # The first call also builds the filters.
        samples = generate_noisy_signal(seconds)
        tracemalloc.start()
        compute_srmr(samples)
        peak_bytes.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peak_bytes[2] < 1.2 * peak_bytes[1]
