"""Gaps, start offsets and jitter in timestamps."""

import tracemalloc

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ausculta.audio.decode import inspect_audio, read_audio
from ausculta.core.errors import InputError
from tests.audio.media import Track, find_lag_seconds, generate_chirp, mux_tracks, write_bytes

FORMATS = [
    ("webm", "libopus", 48_000),
    ("matroska", "aac", 44_100),
    ("matroska", "pcm_s16le", 16_000),
    ("matroska", "flac", 44_100),
    ("ogg", "libopus", 48_000),
    ("mp4", "aac", 44_100),
    ("mp4", "libopus", 48_000),
    ("mov", "alac", 48_000),
    ("mpegts", "aac", 48_000),
    ("mpegts", "mp2", 44_100),
    ("mpeg", "mp2", 48_000),
    ("flv", "aac", 44_100),
]
VIDEO_FORMATS = [entry for entry in FORMATS if entry[0] not in ("webm", "ogg")]
with_both_readers = pytest.mark.parametrize("read", [inspect_audio, read_audio])


@pytest.mark.parametrize(("container_format", "codec", "rate"), FORMATS)
def test_audio_after_gap_stays_aligned(tmp_path, container_format, codec, rate):
    track = Track(generate_chirp(4, rate), codec, rate, gaps=[(1.3, 2.0)])
    path = write_bytes(tmp_path, mux_tracks(container_format, track))
    samples = read_audio(path)
    assert find_lag_seconds(samples, generate_chirp(4), 3.2, 3.8) == pytest.approx(0, abs=0.05)
    assert (len(samples) / 16_000, inspect_audio(path).seconds) == pytest.approx((4, 4), abs=0.07)


@pytest.mark.parametrize(("container_format", "codec", "rate"), [entry for entry in FORMATS if entry[0] != "ogg"])
def test_gap_is_filled_with_silence(tmp_path, container_format, codec, rate):
    track = Track(generate_chirp(2, rate), codec, rate, gaps=[(0.5, 1.5)])
    assert not read_audio(write_bytes(tmp_path, mux_tracks(container_format, track)))[12_000:22_000].any()


def test_wma_alignment_is_within_decoder_delay(tmp_path):
    track = Track(generate_chirp(3, 44_100), "wmav2", 44_100, start_seconds=1, gaps=[(2, 2.7)])
    samples = read_audio(write_bytes(tmp_path, mux_tracks("asf", track, video_range=(0, 4))))
    lags = [find_lag_seconds(samples, generate_chirp(3), start, start + 0.5) for start in (0.2, 2.2)]
    assert lags == pytest.approx([1, 1], abs=2 * 2048 / 44_100 + 0.001)


@pytest.mark.parametrize("container_format", ["ogg", "mp4", "webm"])
def test_duration_includes_gap_before_last_packets(tmp_path, container_format):
    path = write_bytes(tmp_path, mux_tracks(container_format, Track(generate_chirp(3, 48_000), gaps=[(2.4, 2.9)])))
    assert (len(read_audio(path)) / 16_000, inspect_audio(path).seconds) == pytest.approx((3, 3), abs=0.02)


def test_isolated_packet_losses_cause_no_drift(tmp_path):
    track = Track(generate_chirp(4, 48_000), gaps=[(start, start + 0.02) for start in np.arange(0.1, 3, 0.1)])
    samples = read_audio(write_bytes(tmp_path, mux_tracks("webm", track)))
    assert find_lag_seconds(samples, generate_chirp(4), 3.2, 3.8) == pytest.approx(0, abs=0.05)


@pytest.mark.parametrize("start_seconds", [0.7, 9])
@pytest.mark.parametrize(("container_format", "codec", "rate"), VIDEO_FORMATS)
def test_audio_start_offset_from_video_is_preserved(tmp_path, container_format, codec, rate, start_seconds):
    track = Track(generate_chirp(1, rate), codec, rate, start_seconds)
    path = write_bytes(tmp_path, mux_tracks(container_format, track, video_range=(0, start_seconds + 1)))
    assert find_lag_seconds(read_audio(path), generate_chirp(1), 0.2, 0.8) == pytest.approx(start_seconds, abs=0.05)
    assert inspect_audio(path).seconds == pytest.approx(start_seconds + 1, abs=0.05)


@pytest.mark.parametrize(("container_format", "codec"), [("webm", "libopus"), ("ogg", "libopus"), ("mpegts", "aac")])
def test_timeline_origin_is_container_start_time(tmp_path, container_format, codec):
    track = Track(generate_chirp(2, 48_000), codec, start_seconds=20_000)
    path = write_bytes(tmp_path, mux_tracks(container_format, track))
    assert (len(read_audio(path)) / 16_000, inspect_audio(path).seconds) == pytest.approx((2, 2), abs=0.05)


@pytest.mark.parametrize(("container_format", "codec"), [("mp4", "aac"), ("mov", "alac")])
def test_empty_edit_delays_audio_without_video(tmp_path, container_format, codec):
    path = write_bytes(tmp_path, mux_tracks(container_format, Track(generate_chirp(1, 48_000), codec, start_seconds=2)))
    assert find_lag_seconds(read_audio(path), generate_chirp(1), 0.2, 0.8) == pytest.approx(2, abs=0.03)
    assert inspect_audio(path).seconds == pytest.approx(3, abs=0.05)


def test_vorbis_excerpt_starts_at_first_page(tmp_path):
    track = Track(np.tile(generate_chirp(3, 48_000)[:, None], 2), "vorbis", start_seconds=500)
    assert inspect_audio(write_bytes(tmp_path, mux_tracks("ogg", track))).seconds == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize("container_format", ["mpegts", "mpeg"])
def test_mpeg_clock_restart_inserts_no_gap(tmp_path, container_format):
    tracks = [Track(generate_chirp(1, 48_000), "mp2", start_seconds=seconds) for seconds in (5_000, 0)]
    path = write_bytes(tmp_path, b"".join(mux_tracks(container_format, track) for track in tracks))
    assert inspect_audio(path).seconds == pytest.approx(2, abs=0.05)


def test_mp4_with_frequent_gaps_stays_aligned(tmp_path):
    track = Track(
        generate_chirp(3, 48_000), "aac", gaps=[(start + 0.03, start + 0.3) for start in np.arange(0, 2, 0.3)]
    )
    samples = read_audio(write_bytes(tmp_path, mux_tracks("mp4", track)))
    assert find_lag_seconds(samples, generate_chirp(3), 2.3, 2.8) == pytest.approx(0, abs=0.002)


def test_audio_excluded_by_edit_list_is_skipped(tmp_path):
    path = write_bytes(tmp_path, mux_tracks("mp4", Track(generate_chirp(3, 48_000), "aac", start_seconds=-1)))
    assert find_lag_seconds(read_audio(path), generate_chirp(3), 2, 2.5) == pytest.approx(-1, abs=0.002)
    assert inspect_audio(path).seconds == pytest.approx(2, abs=0.002)


@pytest.mark.parametrize("jitter_seconds", [0.015, 0.2])
@pytest.mark.parametrize(("container_format", "codec"), [("webm", "libopus"), ("matroska", "aac"), ("flv", "aac")])
def test_jitter_changes_neither_samples_nor_digest(tmp_path, container_format, codec, jitter_seconds):
    regular, jittered = (
        write_bytes(
            tmp_path,
            mux_tracks(container_format, Track(generate_chirp(3, 48_000), codec, jitter_seconds=interval_seconds)),
        )
        for interval_seconds in (0, jitter_seconds)
    )
    assert np.array_equal(read_audio(jittered), read_audio(regular))
    assert inspect_audio(jittered) == inspect_audio(regular)


def test_digest_depends_on_gap_duration(tmp_path):
    tracks = [Track(generate_chirp(2, 48_000), delay=(1, seconds)) for seconds in (0, 1, 2)]
    assert len({inspect_audio(write_bytes(tmp_path, mux_tracks("webm", track))).digest for track in tracks}) == 3


@with_both_readers
@pytest.mark.parametrize(("seconds", "expected_message"), [(10_000, "gap of 10000 s"), (10**7, "limit")])
def test_excessive_gap_raises_before_allocation(tmp_path, read, seconds, expected_message):
    track = Track(generate_chirp(2, 48_000), delay=(1, seconds))
    path = write_bytes(tmp_path, mux_tracks("webm", track, options={"live": "1"}))
    tracemalloc.start()
    with pytest.raises(InputError, match=expected_message):
        read(path)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak_bytes < 2**22


@with_both_readers
@pytest.mark.parametrize("container_format", ["webm", "ogg", "mp4", "flv"])
def test_truncated_file_with_gaps_raises(tmp_path, container_format, read):
    track = Track(generate_chirp(4, 48_000), "aac" if container_format == "flv" else "libopus", gaps=[(1, 2)])
    options = {"movflags": "frag_keyframe+empty_moov"} if container_format == "mp4" else None
    content = mux_tracks(container_format, track, options=options)
    with pytest.raises(InputError, match="truncated"):
        read(write_bytes(tmp_path, content[:-700]))


@settings(max_examples=25, deadline=None, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    media_format=st.sampled_from(FORMATS),
    seconds=st.floats(1, 2),
    gaps=st.lists(st.tuples(st.floats(0.3, 2), st.floats(0, 0.5)), max_size=3),
    segment_count=st.integers(1, 2),
)
def test_inspected_duration_matches_decoded_duration(tmp_path, media_format, seconds, gaps, segment_count):
    container_format, codec, rate = media_format
    track = Track(generate_chirp(seconds, rate), codec, rate, gaps=[(start, start + length) for start, length in gaps])
    path = write_bytes(tmp_path, mux_tracks(container_format, track) * segment_count)
    assert len(read_audio(path)) / 16_000 == pytest.approx(inspect_audio(path).seconds, abs=0.001)
