from importlib.util import find_spec

import numpy as np
import pytest

from ausculta.attack.utility.audio_quality import (
    compute_pesq,
    compute_si_sdr_db,
    compute_snr_db,
    compute_stoi,
    evaluate_audio_quality,
)
from ausculta.audio.decode import SAMPLE_RATE, inspect_audio
from ausculta.audio.write import write_wav
from ausculta.corpus.recording import Recording
from tests.voices import synthesise_text

HAS_PESQ = find_spec("pesq") is not None
requires_pesq = pytest.mark.skipif(not HAS_PESQ, reason="requires the pesq extra")
METRIC_FUNCTIONS = [compute_snr_db, compute_si_sdr_db, compute_stoi, pytest.param(compute_pesq, marks=requires_pesq)]


@pytest.fixture(scope="module")
def speech():
    return synthesise_text("The boy reaches for the jar while the sink runs over.")


def add_noise(speech, snr_db):
    noise = np.random.default_rng(0).normal(size=len(speech))
    return (speech + noise * np.linalg.norm(speech) / np.linalg.norm(noise) * 10 ** (-snr_db / 20)).astype(np.float32)


def test_snr_matches_added_noise(speech):
    assert compute_snr_db(speech, add_noise(speech, 12)) == pytest.approx(12, abs=0.01)


def test_snr_depends_on_gain(speech):
    assert compute_snr_db(speech, 0.5 * speech) == pytest.approx(6.02, abs=0.01)


def test_si_sdr_is_invariant_to_gain(speech):
    assert compute_si_sdr_db(speech, 0.1 * add_noise(speech, 12)) == pytest.approx(12, abs=0.1)


@pytest.mark.parametrize("compute_metric", METRIC_FUNCTIONS)
def test_metric_decreases_with_noise(compute_metric, speech):
    assert (
        compute_metric(speech, speech)
        > compute_metric(speech, add_noise(speech, 20))
        > compute_metric(speech, add_noise(speech, 0))
    )


@pytest.mark.parametrize("compute_metric", METRIC_FUNCTIONS)
def test_metric_is_nan_for_silent_original(compute_metric, speech):
    assert np.isnan(compute_metric(np.zeros_like(speech), speech))


@pytest.mark.parametrize("sample_count", [100, 4800])
def test_stoi_is_nan_for_short_waveform(speech, sample_count):
    assert np.isnan(compute_stoi(speech[4000:][:sample_count], speech[4000:][:sample_count]))


@requires_pesq
def test_pesq_handles_more_than_50_utterances():
    seconds = np.arange(64 * SAMPLE_RATE) / SAMPLE_RATE
    bursts = (np.random.default_rng(0).normal(0, 0.1, len(seconds)) * (seconds % 0.8 < 0.4)).astype(np.float32)
    assert compute_pesq(bursts, bursts) > 4


def test_group_means_exclude_recordings_with_changed_duration(speech, tmp_path, runner):
    def write_recording(name, waveform, label=None):
        write_wav(tmp_path / name, waveform)
        return Recording(tmp_path / name, name, inspect_audio(tmp_path / name), label=label, speaker=name)

    originals = [write_recording("a.wav", speech, "case"), write_recording("b.wav", speech, "control")]
    released = [
        write_recording("c.wav", np.pad(add_noise(speech, 10), (0, 5000))),
        write_recording("d.wav", np.tile(speech, 2)),
    ]
    table = evaluate_audio_quality(originals, released, runner=runner).set_index(["group", "metric"])
    assert table.value["case", "snr"] == pytest.approx(10, abs=0.1)
    assert table.n["all"].tolist() == [1, 1, 1, int(HAS_PESQ)]
    assert table.value["control"].isna().all()
