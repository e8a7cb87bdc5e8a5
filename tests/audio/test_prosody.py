import numpy as np
import parselmouth
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ausculta.audio import pitch
from ausculta.audio.decode import is_audio_file, read_audio
from ausculta.audio.pitch import track_pitch
from ausculta.audio.prosody import PRESERVED_MEASURES, compute_contour_features
from tests.voices import SPEAKERS, measure_prosody, synthesise_tones, synthesise_utterance


def test_measures_match_parameters_of_tone_sequence():
    samples = synthesise_tones((1, 100), (0.1, 0), (1, 200), (0.9, 0), (0.5, 100), (1, 0), (0.5, 200))
    actual = measure_prosody(samples)
    expected = {
        "mean_f0_hz": 150,
        "voiced_frames_per_second": 60,
        "pause_share": 1.9 / 5,
        "voiced_runs_per_second": 4 / 5,
        "voiced_runs_per_phrase_second": 4 / 3.1,
        "pauses_per_minute": 24,
        "mean_pause_s": 0.95,
        "longest_pause_s": 1,
        "mean_phrase_s": 3.1 / 3,
        "log_f0_sd": np.log(2) / 2,
    }
    assert {name: actual[name] for name in expected} == pytest.approx(expected, rel=0.04)


def test_mean_intensity_matches_praat():
    samples = synthesise_utterance("Baker")
    intensity = parselmouth.Sound(samples, 16_000).to_intensity()
    assert measure_prosody(samples)["mean_intensity_db"] == pytest.approx(intensity.get_average(), abs=0.2)


@pytest.mark.parametrize(
    "samples", [np.zeros(16_000, np.float32), synthesise_tones((0.03, 200)), synthesise_tones((0, 200))]
)
def test_silent_or_short_input_gives_nan(samples):
    actual = measure_prosody(samples)
    assert np.isnan([actual["mean_f0_hz"], actual["pause_share"], actual["log_f0_sd"]]).all()


def test_click_does_not_change_pause_share_of_quiet_speech():
    quiet = 0.04 * synthesise_utterance("Baker")
    with_click = quiet.copy()
    with_click[-800:-790] = 1
    assert measure_prosody(with_click)["pause_share"] == pytest.approx(measure_prosody(quiet)["pause_share"], abs=0.02)


@pytest.mark.parametrize("fast", [False, True])
def test_blockwise_tracking_matches_praat(monkeypatch, fast):
    # The quiet utterance is below the silence threshold only if the threshold uses the global peak.
    samples = np.r_[synthesise_utterance("Adams"), 0.01 * synthesise_utterance("Baker"), synthesise_utterance("Clark")]
    samples = samples[: len(samples) // 160 * 160 - 70]
    expected = parselmouth.Sound(samples, 16_000).to_pitch().selected_array["frequency"]
    monkeypatch.setattr(pitch, "_BLOCK_FRAMES", 150)
    actual = track_pitch(samples, fast=fast)
    assert compute_match_fraction(actual[2 : 2 + len(expected)], expected) >= (0.99 if fast else 1)


def compute_match_fraction(actual, expected):
    return np.isclose(actual, expected, rtol=1e-3).mean()


@given(st.sampled_from(list(SPEAKERS)), st.floats(0, 0.1), st.floats(-0.5, 0.5), st.floats(-6, 2), st.integers(1, 79))
def test_fast_tracker_matches_praat_for_any_noise_offset_gain_and_length(
    name, noise_std, offset, log_gain, extra_pair_count
):
    samples = synthesise_utterance(name)[: 32_000 + 2 * extra_pair_count]
    samples = 10**log_gain * (
        samples + offset + noise_std * np.random.default_rng(0).standard_normal(len(samples), "f")
    )
    assert np.isclose(track_pitch(samples, fast=True), track_pitch(samples), rtol=0.01).mean() >= 0.97


@pytest.mark.parametrize("corpus", ["librispeech", "pvqd", "meetings"])
def test_fast_tracker_matches_praat_on_real_speech(shared_data, corpus):
    paths = sorted(filter(is_audio_file, (shared_data / corpus).rglob("*")))
    # If the length is a multiple of the hop, the frame positions depend on rounding in Praat, so add 10 samples.
    clips = [np.resize(read_audio(path), 96_010) for path in paths[:: len(paths) // 8]]
    fast_contour, praat_contour = (
        np.concatenate([track_pitch(clip, fast=fast) for clip in clips]) for fast in (True, False)
    )
    assert np.mean((fast_contour > 0) == (praat_contour > 0)) > 0.998
    voiced_mask = (fast_contour > 0) & (praat_contour > 0)
    assert np.isclose(fast_contour[voiced_mask], praat_contour[voiced_mask], rtol=0.01).mean() > 0.99
    frame_aligned_samples = np.concatenate([clip[:96_000] for clip in clips])
    actual, expected = (
        compute_contour_features(track_pitch(frame_aligned_samples, fast=fast)) for fast in (True, False)
    )
    assert [actual[name] for name in PRESERVED_MEASURES] == pytest.approx(
        [expected[name] for name in PRESERVED_MEASURES], rel=0.03
    )
