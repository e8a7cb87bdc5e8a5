"""Several audio tracks, the downmix, and microphone arrays."""

import numpy as np
import pandas as pd
import pytest
from scipy.io import wavfile

from ausculta.audio.decode import inspect_audio, is_audio_file, read_audio
from ausculta.core.errors import InputError
from ausculta.corpus.conditions import load_noise_library, load_room_library
from ausculta.corpus.load import load_corpus
from tests.audio.media import Track, find_lag_seconds, generate_chirp, mux_tracks, write_bytes


def generate_turns(speaker_count):
    """Return (time, speaker) samples in which each speaker is active for one second, in order."""
    chirp = generate_chirp(speaker_count)
    return chirp[:, None] * np.repeat(np.eye(speaker_count, dtype=np.float32), 16_000, axis=0)


def compute_gains(samples, sources):
    return np.abs(samples[: len(sources)] @ sources) / (sources**2).sum(axis=0)


def write_channels(directory, channels):
    wavfile.write(path := directory / "channels.wav", 16_000, channels.astype(np.float32))
    return path


@pytest.mark.parametrize("container_format", ["mp4", "matroska"])
def test_downmix_preserves_level_of_each_track(tmp_path, container_format):
    sources = generate_turns(3)
    path = write_bytes(tmp_path, mux_tracks(container_format, *(Track(source, "flac", 16_000) for source in sources.T)))
    assert compute_gains(read_audio(path), sources) == pytest.approx([1, 1, 1], abs=0.05)


@pytest.mark.parametrize("polarity", [1, -1])
def test_downmix_preserves_level_of_duplicate_tracks(tmp_path, polarity):
    chirp = generate_chirp(1)
    content = mux_tracks("matroska", *(Track(sign * chirp, "pcm_f32le", 16_000) for sign in (1, polarity)))
    assert np.allclose(read_audio(write_bytes(tmp_path, content)), chirp, atol=1e-6)


@pytest.mark.parametrize("container_format", ["mp4", "matroska", "mpegts"])
def test_tracks_with_different_formats_share_one_timeline(tmp_path, container_format):
    first = Track(generate_chirp(1.5, 44_100), "aac", 44_100)
    second = Track(np.outer(generate_chirp(2, 48_000), [0, 1]), "aac", 48_000, start_seconds=1)
    path = write_bytes(tmp_path, mux_tracks(container_format, first, second))
    info, channels = inspect_audio(path), [read_audio(path, channel=index) for index in range(3)]
    assert (info.channel_count, info.track_channel_counts) == (3, (1, 2))
    assert [len(samples) / 16_000 for samples in channels] == pytest.approx([info.seconds] * 3, abs=0.001)
    lags = [find_lag_seconds(channels[index], generate_chirp(1), 0.2, 0.8) for index in (0, 2)]
    assert lags == pytest.approx([0, 1], abs=0.03)


def test_tracks_stay_aligned_across_segments(tmp_path):
    first = mux_tracks("matroska", Track(np.zeros(16_000), "flac", 16_000), Track(np.zeros(32_000), "flac", 16_000))
    second = mux_tracks("matroska", *[Track(generate_chirp(1), "flac", 16_000)] * 2)
    path = write_bytes(tmp_path, first + second)
    lags = [find_lag_seconds(read_audio(path, channel=index), generate_chirp(1), 0.2, 0.8) for index in range(2)]
    assert lags == pytest.approx([2, 2], abs=0.002)


@pytest.mark.parametrize("options", [None, {"mpegts_m2ts_mode": "1"}])
def test_mpeg_ts_track_offsets_are_preserved_across_segments(tmp_path, options):
    tracks = Track(generate_chirp(2, 48_000), "ac3"), Track(generate_chirp(1, 48_000), "ac3", start_seconds=0.5)
    samples = read_audio(write_bytes(tmp_path, mux_tracks("mpegts", *tracks, options=options) * 2), channel=1)
    assert find_lag_seconds(samples[32_000:], generate_chirp(1), 0.2, 0.8) == pytest.approx(0.5, abs=0.05)


def test_digest_depends_on_second_track(tmp_path):
    first_track, *second_tracks = (Track(source, "flac", 16_000) for source in generate_turns(3).T)
    paths = [write_bytes(tmp_path, mux_tracks("matroska", first_track, track)) for track in second_tracks]
    assert len({inspect_audio(path).digest for path in paths}) == 2


@pytest.mark.parametrize("undecodable_index", [0, 1])
def test_undecodable_track_is_skipped_and_counted(tmp_path, undecodable_index):
    tracks = [Track(generate_chirp(1), "aac", 16_000)]
    expected = read_audio(write_bytes(tmp_path, mux_tracks("mov", *tracks)))
    tracks.insert(undecodable_index, Track(np.zeros(16_000), "alac", 16_000))
    path = write_bytes(tmp_path, mux_tracks("mov", *tracks).replace(b"alac", b"apac"))
    assert np.array_equal(read_audio(path), expected)
    assert inspect_audio(path).skipped_track_count == 1
    assert f"only their other tracks are used: {path}" in " ".join(load_corpus(pd.DataFrame({"path": [path]})).notes)


@pytest.mark.parametrize("channel", [-1, 2])
def test_out_of_range_channel_raises(tmp_path, channel):
    with pytest.raises(InputError, match=f"channel={channel} is out of range"):
        read_audio(write_channels(tmp_path, generate_turns(2)), channel=channel)


@pytest.mark.parametrize(
    "mixing_matrix",
    [
        [[1, 0], [0, 0.01]],
        [[1, 1], [0.5, -0.5]],
        [[1, -1], [0.5, 0.5]],
        [[1, 0, 0], [0, 0.5, -0.5]],
        [[1, 1], [1, -1], [0, 1]],
    ],
)
def test_downmix_retains_every_speaker(tmp_path, mixing_matrix):
    sources = generate_turns(len(mixing_matrix))
    gains = compute_gains(read_audio(write_channels(tmp_path, sources @ mixing_matrix)), sources)
    assert (gains > 0.2 * np.abs(mixing_matrix).max(axis=1)).all()


def test_downmix_excludes_channel_with_only_noise_and_crosstalk(tmp_path):
    speech = generate_turns(3)[:, 1]
    crosstalk_channel = 0.01 * np.roll(speech, 40) + np.random.default_rng(0).normal(0, 3e-4, len(speech))
    assert np.array_equal(read_audio(write_channels(tmp_path, np.c_[speech, crosstalk_channel])), speech)


@pytest.mark.parametrize(
    ("suffix", "container_format", "codec"),
    [
        (".qta", "mov", "aac"),
        (".weba", "webm", "libopus"),
        (".mka", "matroska", "flac"),
        (".flv", "flv", "aac"),
        (".m2ts", "mpegts", "ac3"),
        (".w64", "w64", "pcm_s16le"),
        (".mp2", "mp2", "mp2"),
        (".ac3", "ac3", "ac3"),
        (".wv", "wv", "wavpack"),
        (".tta", "tta", "tta"),
        (".voc", "voc", "pcm_s16le"),
    ],
)
def test_recorder_extensions_are_audio_files(tmp_path, suffix, container_format, codec):
    (path := tmp_path / f"a{suffix}").write_bytes(mux_tracks(container_format, Track(generate_chirp(1, 48_000), codec)))
    assert is_audio_file(path)
    assert (len(read_audio(path)) / 16_000, inspect_audio(path).seconds) == pytest.approx((1, 1), abs=0.05)


def test_room_library_uses_first_channel_of_30_channel_array(tmp_path):
    decay = np.exp(-np.arange(8_000) / 16_000 * 6.9 / 0.3)
    responses = (np.random.default_rng(0).normal(0, 0.1, (8_000, 30)) * decay[:, None]).astype(np.float32)
    write_channels(tmp_path, responses)
    assert np.array_equal(load_room_library(tmp_path).responses[0], responses[:, 0])


def test_noise_library_accepts_30_channel_array(tmp_path):
    path = write_channels(tmp_path, np.random.default_rng(0).normal(0, 0.1, (8_000, 30)))
    assert load_noise_library(tmp_path).paths == (path,)
