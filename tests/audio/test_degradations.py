import numpy as np
import pandas as pd
import pyroomacoustics
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import signal, stats

from ausculta import InputError
from ausculta.audio import intervals
from ausculta.audio.decode import read_audio
from ausculta.audio.degradation import DEGRADATIONS, LEVELS
from ausculta.audio.degradations.noise import SNR_DB, Noise
from ausculta.audio.degradations.reverb import T60_SECONDS, apply_impulse_response
from ausculta.audio.impulse_response import RoomSimulationTask, estimate_t60_seconds, find_direct_path_index
from ausculta.audio.write import write_wav
from ausculta.corpus.audio_view import DecodedView, DegradedView
from ausculta.corpus.conditions import build_noise_and_reverb_conditions, load_noise_library, load_room_library
from tests.cohorts import synthesise_padded_utterance, write_degradation_sources

SPEECH_REGIONS = intervals.merge_spans([(5500, 18000)])


def degrade_waveform(samples, degradation, digest="a"):
    return DegradedView(DecodedView(samples), SPEECH_REGIONS, degradation, (0, digest)).load_waveform()


def compute_power_db(samples):
    return 10 * np.log10(np.mean(np.square(samples, dtype=np.float64)))


@pytest.fixture(scope="module")
def source_directories(tmp_path_factory):
    return write_degradation_sources(tmp_path_factory.mktemp("sources"))


@given(
    level=st.sampled_from(LEVELS),
    pause_samples=st.integers(0, 200_000),
    gain=st.floats(0.001, 4),
    use_library=st.booleans(),
)
def test_achieved_snr_matches_target_for_any_pause_length(source_directories, level, pause_samples, gain, use_library):
    clean = np.float32(gain) * np.pad(synthesise_padded_utterance(0, 0), (0, pause_samples))
    added_noise = (
        degrade_waveform(clean, Noise(level, load_noise_library(source_directories[0]) if use_library else None))
        - clean
    )
    assert compute_power_db(clean[5500:18000]) - compute_power_db(added_noise) == pytest.approx(SNR_DB[level], abs=0.01)


@pytest.mark.parametrize("use_library", [False, True])
def test_noise_draw_depends_on_recording_but_not_on_level(source_directories, use_library):
    clean, library = (
        synthesise_padded_utterance(0, 0),
        load_noise_library(source_directories[0]) if use_library else None,
    )
    mild, severe, other_recording = (
        degrade_waveform(clean, Noise(level, library), digest) - clean
        for digest, level in [("a", 1), ("a", 4), ("b", 4)]
    )
    np.testing.assert_allclose(10 * mild, severe, atol=1e-5)
    assert abs(np.corrcoef(severe, other_recording)[0, 1]) < 0.2


def test_synthetic_noise_is_gaussian_and_white():
    clean = np.ones(400_001, np.float32)
    noise = Noise(level=4).apply(clean, intervals.merge_spans([]), np.random.default_rng(0)) - clean
    assert (noise.shape, noise.dtype) == ((400_001,), np.float32)
    assert stats.kstest(noise, "norm").pvalue > 0.01
    # Check the squared samples too, at all lags: a Box-Muller sampler produces pairs that share a radius.
    for values in (noise, noise**2 - 1):
        assert np.abs(signal.correlate(values, values)[len(values) :]).max() < 0.01 * (values @ values)


@given(st.sampled_from([1, 2048, 2049, 40_000, 210_000]), st.integers(1, 20_000), st.integers(0, 99))
def test_reverberation_matches_reference_convolution(sample_count, tap_count, seed):
    samples, response = (
        np.random.default_rng(seed + size).standard_normal(size, "f") for size in (sample_count, tap_count)
    )
    expected = signal.fftconvolve(samples.astype(float), response)[find_direct_path_index(response) :][:sample_count]
    expected *= np.linalg.norm(samples) / np.linalg.norm(expected)
    np.testing.assert_allclose(apply_impulse_response(samples, response), expected, atol=1e-4)


def test_silent_noise_library_raises(tmp_path):
    write_wav(tmp_path / "silent.wav", np.zeros(16000))
    clean = synthesise_padded_utterance(0, 0)
    with pytest.raises(InputError, match="silent"):
        degrade_waveform(clean, Noise(1, load_noise_library(tmp_path)))


def test_mostly_silent_noise_library_gives_stationary_noise(tmp_path):
    clean = synthesise_padded_utterance(0, 0)
    write_wav(tmp_path / "silent.wav", np.zeros(16000))
    write_wav(tmp_path / "burst.wav", np.r_[np.zeros(64_000), 0.1 * np.random.default_rng(0).standard_normal(3200)])
    added_noise = degrade_waveform(clean, Noise(1, load_noise_library(tmp_path))) - clean
    assert np.ptp([compute_power_db(block) for block in np.array_split(added_noise, 8)]) < 1


@pytest.mark.parametrize("t60_seconds", T60_SECONDS.values())
def test_simulated_t60_matches_target_in_pyroomacoustics(t60_seconds):
    for room_index in range(4):
        response = RoomSimulationTask(t60_seconds, room_index).run()["response"]
        assert pyroomacoustics.experimental.measure_rt60(response, 16000, decay_db=20) == pytest.approx(
            t60_seconds, rel=0.1
        )


@pytest.mark.parametrize("noise_floor", [0, 1e-3])
def test_t60_estimate_tolerates_measurement_noise(noise_floor):
    rng = np.random.default_rng(0)
    envelope = 10 ** (-3 * np.arange(32000) / 16000 / 0.5)
    response = rng.standard_normal(32000) * envelope + noise_floor * rng.standard_normal(32000)
    assert estimate_t60_seconds(response) == pytest.approx(0.5, rel=0.06)


def test_t60_is_nan_without_decay():
    assert np.isnan(estimate_t60_seconds(np.random.default_rng(0).standard_normal(32000)))


def test_t60_of_measured_responses_matches_manifest(shared_data):
    manifest = pd.read_csv(shared_data / "rooms" / "manifest.csv")
    actual = np.array([estimate_t60_seconds(read_audio(shared_data / "rooms" / path)) for path in manifest["path"]])
    assert np.quantile(np.abs(actual / manifest["t60_s"] - 1), 0.9) < 0.1


def test_reverberation_preserves_alignment_and_level():
    click = np.zeros(8000, dtype=np.float32)
    click[1000] = 1
    response = np.zeros(3000, dtype=np.float32)
    response[[400, 900]] = 0.7, 1.0  # A reflection that is stronger than the direct sound.
    reverberant = apply_impulse_response(click, response)
    assert np.flatnonzero(np.abs(reverberant) > 0.01).tolist() == [1000, 1500]
    assert compute_power_db(reverberant) == pytest.approx(compute_power_db(click), abs=0.01)


def test_conditions_cover_all_combinations_and_match_target_t60(source_directories, runner):
    conditions = build_noise_and_reverb_conditions(
        LEVELS, load_noise_library(source_directories[0]), load_room_library(source_directories[1]), runner
    )
    assert len({(condition.factor, condition.source, condition.level) for condition in conditions}) == 16
    for condition in conditions[8:]:
        assert condition.t60_range == pytest.approx([T60_SECONDS[condition.level]] * 2, rel=0.1)
    default_conditions = build_noise_and_reverb_conditions(LEVELS, None, None, runner)
    assert {condition.source for condition in default_conditions} == {"synthetic"}


@pytest.mark.parametrize("factor", DEGRADATIONS)
def test_optional_degradation_preserves_alignment_and_increases_with_level(factor):
    clean = synthesise_padded_utterance(7, 0)
    mild, severe = (degrade_waveform(clean, DEGRADATIONS[factor](level)) for level in (1, 4))
    for degraded in (mild, severe):
        assert (degraded.shape, degraded.dtype) == (clean.shape, np.float32)
        assert abs(signal.correlate(degraded, clean).argmax() - len(clean) + 1) <= 2
    assert compute_power_db(severe - clean) > compute_power_db(mild - clean) > -150
