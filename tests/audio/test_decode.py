import tracemalloc

import numpy as np
import pytest
from scipy import signal
from scipy.io import wavfile

from ausculta.audio import decode
from ausculta.audio.decode import inspect_audio, read_audio
from ausculta.core.errors import InputError
from tests.audio.media import generate_harmonic_signal, write_media_file

FORMATS = {
    "telephone.wav": {"codec": "pcm_mulaw", "rate": 8_000},
    "studio.wav": {"codec": "pcm_s24le", "rate": 96_000},
    "lossless.flac": {"codec": "flac", "rate": 44_100},
    "archive.mp3": {"codec": "libmp3lame", "rate": 44_100},
    "narrow.mp3": {"codec": "libmp3lame", "rate": 8_000},
    "phone.m4a": {"codec": "aac", "rate": 44_100},
    "narrow.m4a": {"codec": "aac", "rate": 8_000, "options": {"movflags": "faststart"}},
    "message.opus": {"codec": "libopus", "rate": 48_000},
    "browser.webm": {"codec": "libopus", "rate": 48_000},
    "mac.aiff": {"codec": "pcm_s16be", "rate": 22_050},
    "mac.caf": {"codec": "pcm_s16le", "rate": 44_100},
    "video.mp4": {"codec": "aac", "rate": 48_000, "video": True},
    "video.mkv": {"codec": "aac", "rate": 48_000, "video": True},
}
with_both_readers = pytest.mark.parametrize("read", [inspect_audio, read_audio])


def write_format_sample(directory, name):
    path = write_media_file(directory / name, generate_harmonic_signal(3, FORMATS[name]["rate"]), **FORMATS[name])
    return patch_lame_delay(path) if name == "narrow.mp3" else path


def patch_lame_delay(path):
    """Write the true encoder delay of 576 samples into the header. Below 32 kHz, FFmpeg 9.1 writes 47."""
    content = bytearray(path.read_bytes())
    offset = content.index(b"Info") + 141
    content[offset : offset + 2] = (576 << 4 | content[offset + 1] & 0xF).to_bytes(2)
    path.write_bytes(content)
    return path


def estimate_gain_and_lag(samples, reference):
    correlation = signal.correlate(samples, reference)
    peak_index = np.abs(correlation).argmax()
    return correlation[peak_index] / (reference @ reference), peak_index - len(reference) + 1


def patch_wav_data_size(path, size):
    content = path.read_bytes()
    offset = content.index(b"data") + 4
    path.write_bytes(content[:offset] + size.to_bytes(4, "little") + content[offset + 4 :])
    return path


@pytest.mark.parametrize("name", FORMATS)
def test_decoding_preserves_gain_alignment_and_duration(tmp_path, name):
    path = write_format_sample(tmp_path, name)
    samples, info = read_audio(path), inspect_audio(path)
    gain, lag = estimate_gain_and_lag(samples, generate_harmonic_signal(3))
    assert (samples.dtype, samples.ndim, samples.flags.writeable) == (np.float32, 1, True)
    assert gain == pytest.approx(1, abs=0.07)
    assert abs(lag) <= 8
    assert (len(samples) / 16_000, info.seconds) == pytest.approx((3, 3), abs=0.2)
    assert info.sample_rate == FORMATS[name]["rate"]


@with_both_readers
@pytest.mark.parametrize("name", FORMATS)
def test_file_truncated_to_half_raises(tmp_path, name, read):
    path = write_format_sample(tmp_path, name)
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=name):
        read(path)


@with_both_readers
@pytest.mark.parametrize("name", ["lossless.flac", "studio.wav", "message.opus"])
def test_truncated_last_frame_raises(tmp_path, name, read):
    path = write_format_sample(tmp_path, name)
    path.write_bytes(path.read_bytes()[:-200])
    with pytest.raises(InputError, match=name):
        read(path)


@with_both_readers
@pytest.mark.parametrize("suffix", [".wav", ".mp3", ".flac", ".m4a", ".ogg"])
@pytest.mark.parametrize("content", [b"", b"<html>Sign in to download</html>\n" * 99])
def test_non_audio_content_raises(tmp_path, suffix, content, read):
    (path := tmp_path / f"bad{suffix}").write_bytes(content)
    with pytest.raises(InputError, match="not audio"):
        read(path)


@with_both_readers
@pytest.mark.parametrize("name", ["gone.wav", "x" * 300 + ".wav"])
def test_missing_file_raises(tmp_path, name, read):
    with pytest.raises(InputError, match="no such file"):
        read(tmp_path / name)


@with_both_readers
def test_playlist_with_audio_extension_raises(tmp_path, read):
    write_media_file(tmp_path / "other.wav", generate_harmonic_signal())
    (path := tmp_path / "list.wav").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(InputError, match="not audio"):
        read(path)


def test_float_samples_above_full_scale_are_preserved(tmp_path):
    expected = 50 * generate_harmonic_signal()
    assert np.array_equal(read_audio(write_media_file(tmp_path / "a.wav", expected, codec="pcm_f32le")), expected)


def test_nan_samples_raise(tmp_path):
    with pytest.raises(InputError, match="not numbers"):
        read_audio(write_media_file(tmp_path / "a.wav", np.r_[generate_harmonic_signal(), np.nan], codec="pcm_f32le"))


@pytest.mark.parametrize(
    ("gains", "offsets"),
    [
        ([1, 1], [0, 0]),
        ([0, 1], [0, 0]),
        ([1, -1], [0, 0]),
        ([0, 1], [0.2, 0]),
        ([1, -1], [0.2, 0.2]),
        ([0, 1, -1], [0] * 3),
        ([0] * 15 + [1], [0] * 16),
    ],
)
def test_downmix_handles_silent_and_inverted_channels(tmp_path, gains, offsets):
    wavfile.write(
        tmp_path / "a.wav", 16_000, (np.outer(generate_harmonic_signal(), gains) + offsets).astype(np.float32)
    )
    assert np.abs(read_audio(tmp_path / "a.wav") - generate_harmonic_signal()).max() < 1e-6


def test_multichannel_decoding_has_bounded_memory_overhead(tmp_path, monkeypatch):
    wavfile.write(tmp_path / "a.wav", 16_000, np.tile(generate_harmonic_signal(2)[:, None], (60, 4)))
    expected = read_audio(tmp_path / "a.wav")
    monkeypatch.setattr(decode, "_MAX_BUFFERED_BYTES", 2**19)
    tracemalloc.start()
    samples = read_audio(tmp_path / "a.wav")
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.array_equal(samples, expected)
    assert peak_bytes < 1.5 * samples.nbytes


def test_concatenated_headerless_mp3_files_are_fully_decoded(tmp_path):
    headerless_options = {"codec": "libmp3lame", "options": {"write_xing": "0", "id3v2_version": "0"}}
    first = write_media_file(tmp_path / "1.mp3", generate_harmonic_signal(2, 44_100), rate=44_100, **headerless_options)
    second = write_media_file(
        tmp_path / "2.mp3", np.c_[generate_harmonic_signal(), generate_harmonic_signal()], **headerless_options
    )
    (tmp_path / "both.mp3").write_bytes(first.read_bytes() + second.read_bytes())
    assert len(read_audio(tmp_path / "both.mp3")) / 16_000 == pytest.approx(4, abs=0.2)


def test_non_utf8_tags_do_not_change_audio_info(tmp_path):
    untagged = write_media_file(tmp_path / "plain.wav", generate_harmonic_signal())
    tagged = write_media_file(
        tmp_path / "a:b %03d.wav", generate_harmonic_signal(), tags={"artist": "JosXY", "date": "2020"}
    )
    tagged.write_bytes(tagged.read_bytes().replace(b"JosXY", "José ".encode("cp1252")))
    assert inspect_audio(tagged) == inspect_audio(untagged)


def test_digest_depends_on_single_sample(tmp_path):
    changed = generate_harmonic_signal()
    changed[-1] += 0.001
    digests = {
        inspect_audio(write_media_file(tmp_path / "a.wav", samples)).digest
        for samples in (generate_harmonic_signal(), changed)
    }
    assert len(digests) == 2


@pytest.mark.parametrize("size", [0, 0xFFFF_FFFF, 0x7FFF_F000])
def test_wav_with_placeholder_size_is_fully_decoded(tmp_path, size):
    expected = generate_harmonic_signal()
    path = patch_wav_data_size(write_media_file(tmp_path / "a.wav", expected), size)
    assert len(read_audio(path)) == len(expected)


@with_both_readers
def test_wav_with_excessive_declared_duration_raises(tmp_path, read):
    path = write_media_file(tmp_path / "a.wav", generate_harmonic_signal(), codec="pcm_u8", rate=8_000)
    with pytest.raises(InputError, match=r"truncated|limit"):
        read(patch_wav_data_size(path, 0xF000_0000))


@with_both_readers
def test_flac_with_excessive_declared_duration_raises(tmp_path, read):
    content = bytearray(write_media_file(tmp_path / "a.flac", generate_harmonic_signal(), codec="flac").read_bytes())
    content[22:26] = b"\xff" * 4  # The sample count field; this value is three days.
    (tmp_path / "a.flac").write_bytes(content)
    with pytest.raises(InputError, match="limit of 4 hours"):
        read(tmp_path / "a.flac")


@with_both_readers
@pytest.mark.parametrize(
    ("rate", "shape", "expected_message"),
    [
        (16_000, (800, 24), "24 channels"),
        (1_000, 800, "1000 Hz"),
        (768_000, 8_000, "768000 Hz"),
        (8_000, 0, "no audio"),
    ],
)
def test_unsupported_channel_count_sample_rate_or_length_raises(tmp_path, rate, shape, expected_message, read):
    wavfile.write(tmp_path / "a.wav", rate, np.ones(shape, np.int16))
    with pytest.raises(InputError, match=expected_message):
        read(tmp_path / "a.wav")


def test_read_audio_selects_channel(tmp_path):
    wavfile.write(tmp_path / "a.wav", 16_000, np.c_[generate_harmonic_signal(), generate_harmonic_signal()[::-1]])
    assert np.array_equal(read_audio(tmp_path / "a.wav", channel=0), generate_harmonic_signal())
    assert np.array_equal(read_audio(tmp_path / "a.wav", channel=1), generate_harmonic_signal()[::-1])
