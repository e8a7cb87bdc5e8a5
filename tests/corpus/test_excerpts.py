import subprocess
import sys

import numpy as np
import pandas as pd
import pytest

from ausculta import InputError
from ausculta.audio import intervals
from ausculta.audio.write import write_wav
from ausculta.corpus.audio_view import FileView
from ausculta.corpus.excerpt import SegmentationTask, find_excerpts
from ausculta.corpus.load import load_corpus
from tests.cohorts import synthesise_padded_utterance


def create_excerpt(runner, samples, **task_options):
    samples = (samples + 1e-4 * np.random.default_rng(0).standard_normal(len(samples))).astype(np.float32)
    corpus = load_corpus(pd.DataFrame({"audio": [samples], "sample_rate": 16_000}))
    return find_excerpts([SegmentationTask(FileView.from_recording(corpus.recordings[0]), **task_options)], runner)[0]


def test_non_speech_excludes_a_sustained_vowel_and_a_margin(runner):
    vowel = 0.3 * np.sin(2 * np.pi * 150 * np.arange(16000) / 16000)
    excerpt = create_excerpt(
        runner,
        np.r_[vowel, np.zeros(32000), synthesise_padded_utterance(0, 0)],
        regions=intervals.merge_spans([(53000, 66000)]),
    )
    (start, end), *_ = excerpt.streams["non_speech"]
    assert 17000 < start < 18000
    assert 49000 < end <= 53000 - 1600


def test_participant_stream_intersects_speech_with_turns_and_counts_dropped_regions(runner):
    regions, turns = intervals.merge_spans([(1000, 9000), (12000, 16000)]), intervals.merge_spans([(4000, 12399)])
    excerpt = create_excerpt(runner, synthesise_padded_utterance(0, 0), regions=regions, turns=turns)
    assert excerpt.streams["participant"].tolist() == [[4000, 9000]]
    assert excerpt.dropped_region_count == 1


def test_empty_stream_is_omitted(runner):
    assert set(create_excerpt(runner, np.zeros(16000)).streams) == {"full", "non_speech"}


@pytest.mark.parametrize("gain", [1, 0.01])
def test_max_seconds_selects_the_window_with_speech_at_any_gain(runner, gain):
    excerpt = create_excerpt(runner, gain * np.pad(synthesise_padded_utterance(0, 0), (80_000, 80_000)), max_seconds=2)
    [(start, end)] = excerpt.spans
    assert end - start == 32_000
    assert start < 85_000 < 97_000 < end
    assert excerpt.get_stream_seconds("participant") > 0.7


def test_file_modified_during_a_run_is_rejected(runner, tmp_path):
    write_wav(tmp_path / "a.wav", synthesise_padded_utterance(0, 0))
    (recording,) = load_corpus(tmp_path / "a.wav")
    write_wav(tmp_path / "a.wav", synthesise_padded_utterance(1, 1))
    with pytest.raises(InputError, match="changed during the run"):
        find_excerpts([SegmentationTask.from_recording(recording, None)], runner)


def test_detect_speech_preserves_the_torch_thread_count():
    script = (
        "import numpy, torch; torch.set_num_threads(3); from ausculta.audio.vad import detect_speech;"
        "detect_speech(numpy.ones(999, 'float32')); print(torch.get_num_threads())"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "3"
