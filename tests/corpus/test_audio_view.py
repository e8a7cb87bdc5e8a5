import math
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ausculta.audio import intervals
from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.degradations.noise import Noise
from ausculta.audio.write import write_wav
from ausculta.corpus.annotation import Segment, Word, join_text
from ausculta.corpus.audio_view import (
    CentreCropView,
    CropView,
    DecodedView,
    DegradedView,
    FileView,
    HalfView,
    create_participant_view,
)
from ausculta.corpus.load import load_corpus
from ausculta.protect.apply import ProtectAudioTask, ProtectedView
from ausculta.protect.base import create_audio_protection
from ausculta.runtime.digest import compute_digest
from ausculta.runtime.provenance import trace_provenance

TRANSCRIPT = (
    "@Begin\n*INV:\twhat do you see ? \x150_1000\x15\n*PAR:\ta boy . \x151000_2000\x15\n"
    "*INV:\tgo on . \x152000_2500\x15\n*PAR:\ta jar . \x152500_4000\x15\n@End\n"
)
SILENCE = np.zeros(4 * SAMPLE_RATE, dtype=np.float32)


@pytest.fixture
def interview(tmp_path):
    write_wav(tmp_path / "interview.wav", 0.1 * np.sin(np.arange(4 * SAMPLE_RATE) / 10))
    (tmp_path / "interview.cha").write_text(TRANSCRIPT, encoding="utf-8")
    row = {"path": str(tmp_path / "interview.wav"), "transcript": str(tmp_path / "interview.cha")}
    return load_corpus(pd.DataFrame([row])).recordings[0]


def list_timed_texts(view):
    return [(segment.text, segment.start_seconds, segment.end_seconds) for segment in view.segments]


def test_file_view_separates_the_words_of_each_role(interview):
    segments = FileView.from_recording(interview).segments
    assert join_text(segment for segment in segments if segment.role == "participant") == "a boy a jar"
    assert join_text(segment for segment in segments if segment.role == "other") == "what do you see go on"


def test_participant_view_maps_segments_to_its_own_time_axis(interview):
    view = create_participant_view(interview)
    assert list_timed_texts(view) == [("a boy", 0, 1), ("a jar", 1, 2.5)]
    assert len(view.load_waveform()) == 2.5 * SAMPLE_RATE


def test_nested_crops_compose(interview):
    assert list_timed_texts(HalfView(create_participant_view(interview), 1)) == [("a jar", 0, 1.25)]


def test_crop_drops_the_timed_words_outside_it():
    words = (Word("one", 0, 1), Word("two", 1, 2), Word("three", 2.5, 2.5), Word("four", 3, 4))
    parent = DecodedView(SILENCE, (Segment(None, None, 0, math.inf, "one two three four", words),))
    assert list_timed_texts(CentreCropView(parent, 2)) == [("two three", 0, 2)]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 60)), max_size=5))
def test_cropped_segments_index_the_samples_that_they_annotate(spans):
    segments = tuple(
        Segment(None, None, index / SAMPLE_RATE, (index + 1) / SAMPLE_RATE, str(index)) for index in range(60)
    )
    view = CropView(DecodedView(np.arange(60, dtype=np.float32), segments), intervals.merge_spans(spans))
    actual = [(round(segment.start_seconds * SAMPLE_RATE), int(segment.text)) for segment in view.segments]
    assert actual == list(enumerate(view.load_waveform()))


@given(st.integers(0, 50))
def test_halves_partition_the_waveform(sample_count):
    parent = DecodedView(np.arange(sample_count, dtype=np.float32))
    for index, expected in enumerate(np.array_split(parent.samples, 2)):
        np.testing.assert_array_equal(HalfView(parent, index).load_waveform(), expected)


def test_degradation_keeps_the_segments(interview):
    view = DegradedView(FileView.from_recording(interview), interview.turns, Noise(1, None), (0, "digest"))
    assert view.segments == interview.segments


def test_protection_removes_times_that_a_tempo_change_would_invalidate(interview):
    view = ProtectedView(create_participant_view(interview), create_audio_protection("time-stretch"), 0)
    assert list_timed_texts(view) == [("a boy", None, None), ("a jar", None, None)]


def test_view_digest_excludes_the_transcript(interview):
    untranscribed_recording = replace(interview, text=None, segments=())
    assert compute_digest(create_participant_view(interview)) == compute_digest(
        create_participant_view(untranscribed_recording)
    )


def test_protection_cache_key_includes_the_segments(interview):
    method, reordered_recording = (
        create_audio_protection("gaussian"),
        replace(interview, segments=interview.segments[::-1]),
    )
    assert compute_digest(ProtectAudioTask.from_recording(method, interview, "secret")) != compute_digest(
        ProtectAudioTask.from_recording(method, reordered_recording, "secret")
    )


def test_long_annotation_does_not_hide_the_provenance_of_a_task(interview):
    task = ProtectAudioTask.from_recording(
        create_audio_protection("gaussian"), replace(interview, segments=interview.segments * 100), "secret"
    )
    assert trace_provenance(task).audio_digests == (interview.info.digest,)
