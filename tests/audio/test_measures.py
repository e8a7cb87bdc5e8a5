import numpy as np
import pytest
from scipy import signal

from ausculta.audio.measures import ACOUSTIC_MEASURES, compute_acoustic_measures


def test_measures_match_parameters_of_band_limited_noise():
    noise = np.random.default_rng(0).normal(size=32_000)
    band_limited = signal.fftconvolve(noise, signal.firwin(801, 3400, fs=16_000, window="blackman"), "same")
    actual = compute_acoustic_measures((0.1 * band_limited / band_limited.std()).astype(np.float32))
    assert tuple(actual) == ACOUSTIC_MEASURES
    assert actual["level"] == pytest.approx(-20, abs=0.01)
    assert actual["bandwidth"] == pytest.approx(3400, abs=150)
    assert (actual["duration"], actual["digital_silence"]) == (2, 0)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("sample_count", [0, 399, 16_000])
def test_silence_gives_nan_without_warning(sample_count):
    actual = compute_acoustic_measures(np.zeros(sample_count, np.float32))
    assert np.isnan([actual[name] for name in ("snr", "srmr", "level", "bandwidth")]).all()
