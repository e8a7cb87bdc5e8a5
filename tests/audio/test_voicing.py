import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ausculta.audio import denoise, intervals
from ausculta.audio.decode import SAMPLE_RATE, read_audio
from ausculta.audio.degradations.reverb import apply_impulse_response
from ausculta.audio.pitch import track_pitch
from ausculta.audio.prosody import compute_contour_features
from ausculta.audio.voicing import measure_voicing, measure_voicing_by_role
from ausculta.corpus.audio_view import DecodedView
from ausculta.protect.audio.prosody import Prosody
from tests.interference import add_interference, synthesise_buzz, synthesise_paused_speech
from tests.voices import synthesise_tones, synthesise_utterance


def compute_pause_share(contour):
    return compute_contour_features(contour)["pause_share"]


def compute_pause_share_error(degraded, clean):
    actual = compute_pause_share(measure_voicing(degraded, fast=True).contour)
    return abs(actual - compute_pause_share(track_pitch(clean, fast=True)))


@pytest.fixture(scope="module")
def clean_clips(shared_data):
    """One clip from each of eight speakers who were held out from tuning, padded with 2 s of silence."""
    speaker_directories = sorted(path for path in (shared_data / "librispeech").iterdir() if path.is_dir())[1::2][:8]
    return [
        np.pad(read_audio(min(directory.glob("*.flac"))), (0, 2 * SAMPLE_RATE)) for directory in speaker_directories
    ]


@settings(max_examples=8, derandomize=True, deadline=None)
@given(st.floats(50, 400), st.floats(0, 0.05), st.floats(-3, 0))
def test_pause_share_is_robust_to_buzz_at_any_frequency_drift_and_gain(frequency_hz, drift, log_gain):
    clean = synthesise_paused_speech()
    degraded = add_interference(clean, synthesise_buzz(len(clean), frequency_hz, drift), snr_db=10)
    assert compute_pause_share_error(degraded * np.float32(10**log_gain), clean) < 0.05


def test_pause_share_is_robust_to_beeps():
    clean = synthesise_paused_speech()
    seconds = np.arange(len(clean)) / SAMPLE_RATE
    beeps = np.sin(2 * np.pi * 880 * seconds) * (seconds % 0.5 < 0.3)
    assert compute_pause_share_error(add_interference(clean, beeps, snr_db=10), clean) < 0.05


def test_noise_floor_excludes_digital_silence():
    clean = synthesise_paused_speech()
    degraded = add_interference(clean, synthesise_buzz(len(clean), 140, drift=0.05), snr_db=10)
    padding = (3 * SAMPLE_RATE, 0)
    assert compute_pause_share_error(np.pad(degraded, padding), np.pad(clean, padding)) < 0.05


def test_noise_spectrum_is_estimated_per_block(monkeypatch):
    clean = synthesise_paused_speech()
    monkeypatch.setattr(denoise, "_BLOCK_FRAMES", len(clean) // 160)
    halves = [
        add_interference(clean, synthesise_buzz(len(clean), frequency_hz, 0.03), snr_db=10)
        for frequency_hz in (100, 270)
    ]
    assert compute_pause_share_error(np.concatenate(halves), np.tile(clean, 2)) < 0.05


def test_buzz_between_turns_is_unvoiced():
    clean = synthesise_paused_speech()
    degraded = add_interference(clean, synthesise_buzz(len(clean), 120), snr_db=10)
    turn_end = len(synthesise_utterance("Baker"))
    roles = (intervals.merge_spans([(0, turn_end)]), intervals.merge_spans([(turn_end + 2 * SAMPLE_RATE, len(clean))]))
    contour = measure_voicing_by_role(degraded, roles).contour
    assert not contour[turn_end // 160 + 5 : turn_end // 160 + 195].any()


def test_pause_share_is_robust_to_background_speech_at_20_db_snr(clean_clips):
    pairs = zip(clean_clips, clean_clips[::-1], strict=True)
    errors = [
        compute_pause_share_error(add_interference(clean, np.trim_zeros(background), 20), clean)
        for clean, background in pairs
    ]
    assert np.mean(errors) < 0.05


def test_pause_share_is_robust_to_real_noise(clean_clips, shared_data):
    noises = map(read_audio, sorted((shared_data / "noise").glob("*.flac"))[::5])
    pairs = zip(clean_clips, noises, strict=True)
    assert (
        np.mean([compute_pause_share_error(add_interference(clean, noise, 10), clean) for clean, noise in pairs]) < 0.05
    )


def test_pause_share_is_robust_to_reverberation(clean_clips):
    seconds = np.arange(SAMPLE_RATE) / SAMPLE_RATE
    response = np.random.default_rng(0).normal(0, 0.05, SAMPLE_RATE) * 10 ** (-3 * seconds / 0.9)
    response[0] = 1
    assert (
        np.mean([compute_pause_share_error(apply_impulse_response(clean, response), clean) for clean in clean_clips])
        < 0.05
    )


def test_pause_share_of_clean_speech_is_preserved(clean_clips):
    assert np.mean([compute_pause_share_error(clean, clean) for clean in clean_clips]) < 0.02


def test_pause_share_is_robust_to_level_drop():
    samples = np.r_[synthesise_paused_speech(), 0.15 * synthesise_paused_speech()]
    assert compute_pause_share_error(samples, samples) < 0.05


def test_sustained_vowels_stay_voiced(shared_data):
    recordings = map(read_audio, sorted((shared_data / "pvqd").glob("*.flac"))[1::24])
    assert np.mean([compute_pause_share_error(samples, samples) for samples in recordings]) < 0.03


def test_steady_tone_is_not_subtracted_as_noise():
    assert np.median(measure_voicing(synthesise_tones((2, 200))).contour) == pytest.approx(200, abs=1)


def test_synthetic_carrier_contour_matches_praat():
    carrier = Prosody().protect(DecodedView(synthesise_paused_speech()), np.random.default_rng(0))
    voicing = measure_voicing(carrier)
    assert np.array_equal(voicing.contour, track_pitch(carrier))
    assert not voicing.is_unreliable


def test_clean_speech_is_not_flagged_unreliable(clean_clips):
    assert not any(measure_voicing(clean, fast=True).is_unreliable for clean in clean_clips)


def test_background_speech_at_5_db_snr_is_flagged_unreliable(clean_clips):
    pairs = zip(clean_clips, clean_clips[::-1], strict=True)
    mixtures = [add_interference(clean, np.trim_zeros(background), 5) for clean, background in pairs]
    assert sum(measure_voicing(mixture, fast=True).is_unreliable for mixture in mixtures) >= 6


@pytest.mark.parametrize("snr_db", [0, -15])
def test_buzz_at_non_positive_snr_is_flagged_unreliable(snr_db):
    clean = synthesise_paused_speech()
    assert measure_voicing(add_interference(clean, synthesise_buzz(len(clean), 120), snr_db)).is_unreliable


@settings(max_examples=20, derandomize=True, deadline=None)
@given(st.integers(0, 12_000), st.sampled_from([0, 0.01, 0.3]))
def test_short_input_gives_one_finite_value_per_frame(sample_count, noise_rms):
    noise = np.random.default_rng(0).normal(0, noise_rms, sample_count).astype(np.float32)
    samples = synthesise_utterance("Baker")[:sample_count] + noise
    contour = measure_voicing(samples, fast=True).contour
    assert contour.shape == (sample_count // 160,)
    assert np.isfinite(contour).all()
