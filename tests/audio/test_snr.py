import numpy as np
import pandas as pd
import pytest

from ausculta.audio.decode import read_audio
from ausculta.audio.snr import SNRS_DB, compute_digital_silence_fraction, compute_g_curve, estimate_wada_snr


def add_gaussian_noise(speech, snr_db, seed=0):
    noise = np.random.default_rng(seed).normal(0, speech.std() * 10 ** (-snr_db / 20), len(speech))
    return (speech + noise).astype(np.float32)


def generate_gamma_speech():
    rng = np.random.default_rng(1)
    return rng.gamma(0.4, 0.05, 1_000_000) * rng.choice([-1, 1], 1_000_000)


def test_g_curve_matches_reference(shared_data):
    reference = pd.read_csv(shared_data / "reference" / "wada-snr" / "g_curve.csv")
    assert np.array_equal(SNRS_DB, reference["snr_db"])
    assert np.abs(compute_g_curve() - reference["G"]).max() < 1e-6


@pytest.mark.parametrize("snr_db", [0, 10, 20, 40])
def test_snr_is_accurate_for_gamma_distributed_speech(snr_db):
    assert estimate_wada_snr(add_gaussian_noise(generate_gamma_speech(), snr_db)) == pytest.approx(snr_db, abs=0.3)


@pytest.mark.parametrize("snr_db", [0, 5, 10, 15, 20])
def test_median_snr_error_on_real_speech_is_below_3_db(shared_data, snr_db):
    paths = sorted((shared_data / "librispeech").glob("*/*.flac"))[::16]
    assert (
        np.median([abs(estimate_wada_snr(add_gaussian_noise(read_audio(path), snr_db)) - snr_db) for path in paths]) < 3
    )


def test_digital_silence_is_excluded_by_default():
    gated = add_gaussian_noise(generate_gamma_speech(), 10)
    gated[:70_000] = 0
    assert estimate_wada_snr(gated) == pytest.approx(10, abs=0.3)
    assert estimate_wada_snr(gated, keep_digital_silence=True) == 100
    assert compute_digital_silence_fraction(gated) == pytest.approx(0.07)


def test_zero_crossings_of_quantised_audio_are_not_digital_silence():
    quiet = np.round(np.random.default_rng(0).normal(0, 3, 100_000)).astype(np.float32) / 32768
    assert (quiet == 0).mean() > 0.1
    assert compute_digital_silence_fraction(quiet) == 0


@pytest.mark.parametrize("sample_count", [0, 1000])
def test_snr_of_silence_is_nan(sample_count):
    assert np.isnan(estimate_wada_snr(np.zeros(sample_count, np.float32)))
