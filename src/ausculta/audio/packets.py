"""The duration of the audio in a coded packet, without decoding it.

`Packet.duration` can differ: MP4 extends it over a following gap, Matroska and FLV round it down to
milliseconds, and for ADTS FFmpeg assumes that the sample rate never changes.
"""

import re
import struct
from collections.abc import Callable, Sequence
from typing import TypeAlias

import av
from av.audio.stream import AudioStream

AudioPacket: TypeAlias = "av.Packet[AudioStream]"

_OPUS_SAMPLE_RATE = 48_000  # The decoder's output rate, regardless of the rate in the container.
# RFC 6716, section 3.1: the frame duration of each configuration number (SILK, hybrid, CELT).
_OPUS_FRAME_SECONDS = (0.01, 0.02, 0.04, 0.06) * 3 + (0.01, 0.02) * 2 + (0.0025, 0.005, 0.01, 0.02) * 4
_ADTS_SAMPLE_RATES = (96000, 88200, 64000, 48000, 44100, 32000, 24000, 22050, 16000, 12000, 11025, 8000, *[7350] * 4)
_ADTS_FRAME_SECONDS = tuple(1024 / _ADTS_SAMPLE_RATES[byte >> 2 & 15] for byte in range(256))
_FIXED_FRAME_CODECS = ("aac", "mp2", "mp3", "ac3", "eac3", "amr_nb", "amr_wb")


def select_duration_function(
    format_name: str, track: AudioStream, first_packets: Sequence[AudioPacket]
) -> tuple[Callable[[AudioPacket], float], bool]:
    """Return a function that gives a packet's duration in seconds, and whether its results are exact."""
    codec, tick_seconds = track.codec_context, float(track.time_base or 0)
    codec_name = codec.codec.canonical_name
    if codec_name == "opus" and format_name not in ("mpegts", "caf"):
        return _get_opus_seconds, True
    if codec_name == "aac" and format_name in ("aac", "mpegts"):
        return _get_adts_seconds, True
    if pcm := re.fullmatch(r"pcm_(?:[suf](\d+)(?:[lb]e)?|alaw|mulaw)", codec_name):
        bytes_per_second = int(pcm[1] or 8) // 8 * codec.channels * codec.sample_rate
        return lambda packet: packet.size / bytes_per_second, True
    durations = sorted((packet.duration or 0) * tick_seconds for packet in first_packets)
    typical_seconds, frame_seconds = durations[len(durations) // 2], codec.frame_size / codec.sample_rate
    has_fixed_frames = codec_name in _FIXED_FRAME_CODECS and format_name not in ("mp3", "mpeg", "mpegts")
    # A packet can contain several frames, as in AMR, so the frame size must agree with a packet's duration.
    if has_fixed_frames and any(0.9 * frame_seconds < seconds < 1.1 * frame_seconds for seconds in durations):
        return lambda _: frame_seconds, True
    if has_fixed_frames and codec_name == "aac" and frame_seconds and typical_seconds > 2.5 * frame_seconds:
        return lambda _: frame_seconds, True  # Gaps follow all of the first packets.
    if "mp4" in format_name and codec_name != "vorbis":
        return lambda packet: min((packet.duration or 0) * tick_seconds, typical_seconds), False
    return lambda packet: (packet.duration or 0) * tick_seconds, False


def get_trimmed_seconds(packet: AudioPacket, track: AudioStream) -> tuple[float, float]:
    """Return the codec priming that the decoder drops from the start of `packet`, and the padding from its end."""
    if not packet.has_sidedata("skip_samples"):
        return 0, 0
    codec = track.codec_context
    sample_rate = _OPUS_SAMPLE_RATE if codec.codec.canonical_name == "opus" else codec.sample_rate
    priming_count, padding_count = struct.unpack_from("<II", bytes(packet.get_sidedata("skip_samples")))
    return priming_count / sample_rate, padding_count / sample_rate


def _get_opus_seconds(packet: AudioPacket) -> float:
    content = memoryview(packet)
    header = content[0]
    if not (count_code := header & 3):
        return _OPUS_FRAME_SECONDS[header >> 3]
    return _OPUS_FRAME_SECONDS[header >> 3] * (content[1] & 63 if count_code == 3 and len(content) > 1 else 2)


def _get_adts_seconds(packet: AudioPacket) -> float:
    content = memoryview(packet)
    return _ADTS_FRAME_SECONDS[content[2]] if len(content) > 2 and content[0] == 0xFF else 0
