"""Files that were concatenated after a restart, and WAV headers with an incorrect data size."""

import io

import numpy as np
import pytest
from scipy.io import wavfile

from ausculta.audio.decode import inspect_audio, read_audio
from ausculta.core.errors import InputError
from tests.audio.media import Track, find_lag_seconds, generate_chirp, mux_tracks, write_bytes

FORMATS = [
    ("wav", "pcm_s16le", None),
    ("wav", "pcm_s16le", {"rf64": "always"}),
    ("flac", "flac", None),
    ("aiff", "pcm_s16be", None),
    ("caf", "pcm_s16le", None),
    ("au", "pcm_s16be", None),
    ("mp3", "libmp3lame", None),
    ("mp3", "libmp3lame", {"id3v2_version": "0"}),
    ("mp3", "libmp3lame", {"write_xing": "0"}),
    ("mp3", "libmp3lame", {"write_xing": "0", "id3v2_version": "0"}),
    ("adts", "aac", None),
    ("ogg", "libopus", None),
    ("ogg", "flac", None),
    ("webm", "libopus", None),
    ("webm", "libopus", {"live": "1"}),
    ("mp4", "aac", None),
    ("mp4", "aac", {"movflags": "frag_keyframe+empty_moov"}),
    ("mpegts", "aac", None),
    ("flv", "aac", None),
    ("asf", "wmav2", None),
]


def encode_wav(samples, data_size=None, rate=48_000):
    buffer = io.BytesIO()
    wavfile.write(buffer, rate, np.round(samples * 32767).astype(np.int16))
    content = buffer.getvalue()
    return content if data_size is None else content[:40] + data_size.to_bytes(4, "little") + content[44:]


@pytest.mark.parametrize("second_rate", [48_000, 24_000])
@pytest.mark.parametrize(("container_format", "codec", "options"), FORMATS)
def test_concatenated_files_are_decoded_in_order(tmp_path, container_format, codec, options, second_rate):
    first = Track(generate_chirp(1, 48_000), codec)
    second = Track(np.tile(generate_chirp(2.5, second_rate)[second_rate:, None], 2), codec, second_rate)
    path = write_bytes(
        tmp_path, b"".join(mux_tracks(container_format, track, options=options) for track in (first, second))
    )
    samples = read_audio(path)
    assert find_lag_seconds(samples, generate_chirp(2.5), 1.5, 2.3) == pytest.approx(0, abs=0.1)
    assert len(samples) / 16_000 == pytest.approx(2.5, abs=0.12)
    assert inspect_audio(path).seconds == pytest.approx(len(samples) / 16_000, abs=0.02)


@pytest.mark.parametrize("data_size", [None, 0, 0xFFFF_FFFF, 2_000])
@pytest.mark.parametrize("chunk_count", [1, 7])
def test_concatenated_wav_chunks_match_single_file(tmp_path, data_size, chunk_count):
    samples = generate_chirp(1, 48_000)
    expected = write_bytes(tmp_path, encode_wav(samples))
    path = write_bytes(
        tmp_path, b"".join(encode_wav(chunk, data_size) for chunk in np.array_split(samples, chunk_count))
    )
    assert np.array_equal(read_audio(path), read_audio(expected))
    assert inspect_audio(path) == inspect_audio(expected)


def test_stale_wav_size_before_silence_gives_full_duration(tmp_path):
    samples = np.r_[generate_chirp(1, 48_000), np.zeros(48_000), generate_chirp(1, 48_000)]
    assert inspect_audio(write_bytes(tmp_path, encode_wav(samples, 96_000))).seconds == 3


def test_sample_rate_change_after_16_khz_float_segment_is_resampled(tmp_path):
    segments = [mux_tracks("wav", Track(generate_chirp(1, rate), "pcm_f32le", rate)) for rate in (16_000, 48_000)]
    assert len(read_audio(write_bytes(tmp_path, b"".join(segments)))) == 32_000


def test_empty_wav_chunk_is_skipped(tmp_path):
    chunk, empty_chunk = encode_wav(generate_chirp(1, 48_000)), encode_wav(np.zeros(0))
    assert len(read_audio(write_bytes(tmp_path, empty_chunk + chunk + empty_chunk + chunk + empty_chunk))) == 32_000


@pytest.mark.parametrize(
    "trailer", [b"LIST" + (900).to_bytes(4, "little") + b"x" * 900, b"ID3\x03\0\0\0\0\x07\0" + b"x" * 896, bytes(4096)]
)
def test_trailing_wav_metadata_is_not_decoded(tmp_path, trailer):
    assert len(read_audio(write_bytes(tmp_path, encode_wav(generate_chirp(1, 48_000)) + trailer))) == 16_000


@pytest.mark.parametrize("read", [inspect_audio, read_audio])
@pytest.mark.parametrize(
    ("container_format", "codec"),
    [("wav", "pcm_s16le"), ("flac", "flac"), ("mp3", "libmp3lame"), ("ogg", "libopus"), ("webm", "libopus")],
)
@pytest.mark.parametrize("truncated_index", [0, 1])
def test_truncated_segment_raises(tmp_path, container_format, codec, truncated_index, read):
    segments = [mux_tracks(container_format, Track(generate_chirp(2, 48_000), codec))] * 2
    segments[truncated_index] = segments[0][: len(segments[0]) * 2 // 3]
    with pytest.raises(InputError, match=r"truncated|damaged"):
        read(write_bytes(tmp_path, b"".join(segments)))


@pytest.mark.parametrize("start_seconds", [0, 500])
@pytest.mark.parametrize(
    "options", [{"mpegts_start_pid": "300"}, {"mpegts_start_pid": "300", "mpegts_pmt_start_pid": "200"}]
)
def test_transport_stream_restart_with_other_pids_is_decoded_in_order(tmp_path, options, start_seconds):
    first = mux_tracks("mpegts", Track(generate_chirp(1, 48_000), "mp2"))
    second_track = Track(generate_chirp(2, 48_000), "mp2", start_seconds=start_seconds)
    path = write_bytes(tmp_path, first + mux_tracks("mpegts", second_track, options=options))
    info = inspect_audio(path)
    assert (info.seconds, info.channel_count) == pytest.approx((3, 1), abs=0.06)
    assert find_lag_seconds(read_audio(path), generate_chirp(2), 1.2, 1.8) == pytest.approx(1, abs=0.06)
