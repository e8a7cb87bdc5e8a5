"""Opens the segments of a media file with FFmpeg, and checks their audio tracks against the limits."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import av
from av.audio.stream import AudioStream
from av.container import InputContainer

from ausculta.audio.concatenation import Segment, find_segments
from ausculta.core.errors import InputError

MAX_SECONDS = 4 * 3600
MAX_CHANNEL_COUNT = 16
"""The channel limit per track of a recording."""
MAX_ARRAY_CHANNEL_COUNT = 64
"""The limit of FFmpeg's resampler. It applies to all tracks together, and to noise or impulse responses of arrays."""
SAMPLE_RATES = range(4_000, 384_001)

_DURATION_TOLERANCE_SECONDS = 0.1  # A few frames of a lossy codec: padding, or a tag that is parsed as a frame.
_FLAC_DURATION_TOLERANCE_SECONDS = 0.005
_LARGE_WAV_BYTES = 2**22
_LARGE_WAV_PACKET_BYTES = 2**15
# Without the whitelists, FFmpeg would open every URL in a playlist that has an audio file extension.
_OPEN_OPTIONS = {
    "protocol_whitelist": "file,subfile",
    "format_whitelist": "wav,w64,flac,mp3,mov,aac,ogg,aiff,caf,au,asf,amr,nistsphere,matroska,avi,mpeg,mpegts,"
    "flv,mxf,dv,rm,dss,ac3,eac3,wv,ape,tta,qcp,voc,nsp,oma",
}
_ENCODING_TAG_NAMES = frozenset(
    {
        "encoder",
        "duration",
        "language",
        "major_brand",
        "minor_version",
        "compatible_brands",
        "handler_name",
        "vendor_id",
    }
)
_FULL_PROBE_OPTIONS = {"analyzeduration": str(MAX_SECONDS * av.time_base), "probesize": str(2**28)}


@contextmanager
def translate_errors(path: Path) -> Iterator[None]:
    """Raise FFmpeg's errors and permission errors as an `InputError` that names `path`."""
    try:
        yield
    except PermissionError as error:
        raise InputError(f"{path}: cannot be read: permission denied") from error
    except av.FFmpegError as error:
        raise InputError(f"{path}: is empty, damaged or not audio") from error


def list_segments(path: Path) -> list[Segment]:
    """Return the segments of `path`. Raises `InputError` if it is missing, empty or truncated."""
    if not os.path.isfile(path):
        raise InputError(f"{path}: {'is a directory, not a file' if os.path.isdir(path) else 'no such file'}")
    if not path.stat().st_size:
        raise InputError(f"{path}: is empty, damaged or not audio")
    segments = find_segments(path)
    if any(segment.is_truncated for segment in segments):
        raise _build_truncation_error(path)
    return segments


def open_segment(path: Path, segment: Segment) -> InputContainer:
    """Open the byte range of `segment`. The caller closes the container."""
    url = f"subfile,,start,{segment.start},end,{segment.end},,:file:{path.absolute()}"
    options = dict(_OPEN_OPTIONS)
    if path.suffix.lower() == ".wav":  # Probing the samples for an embedded codec takes longer than reading them.
        options |= {"max_probe_packets": "1", "analyzeduration": str(av.time_base // 10)}
        if segment.end - segment.start > _LARGE_WAV_BYTES:  # Larger packets cost more to probe and less to read.
            options["max_size"] = str(_LARGE_WAV_PACKET_BYTES)
    if segment.has_stale_size:
        options["ignore_length"] = "1"
    container = av.open(url, container_options=options)
    if any(stream.codec_context and not stream.codec_context.sample_rate for stream in container.streams.audio):
        container.close()  # In MPEG-TS, a track that starts after the default probe has no parameters yet.
        return av.open(url, container_options=options | _FULL_PROBE_OPTIONS)
    return container


def read_tags(path: Path) -> list[str]:
    """Return the values of the container and stream tags of `path`, except those that only describe its encoding."""
    values = []
    with translate_errors(path):
        for segment in list_segments(path):
            with open_segment(path, segment) as container:
                for tags in (container.metadata, *(stream.metadata for stream in container.streams)):
                    values += [value for name, value in tags.items() if name.lower() not in _ENCODING_TAG_NAMES]
    return values


def list_tracks(path: Path, container: InputContainer, max_channels: int) -> list[AudioStream]:
    """Return the audio streams that FFmpeg can decode.

    Raises `InputError` if there is none, or if one has more than `max_channels` channels or exceeds another limit.
    """
    streams = [stream for stream in container.streams.audio if stream.codec_context is not None]
    if not streams:
        cause = "its audio codec is not supported" if container.streams.audio else "contains no audio"
        raise InputError(f"{path}: {cause}")
    tracks = [stream for stream in streams if stream.codec_context.sample_rate and stream.codec_context.channels]
    if not tracks:
        raise InputError(f"{path}: is empty, damaged or not audio")
    for track in tracks:
        codec = track.codec_context
        if codec.channels > max_channels:
            raise InputError(f"{path}: has {codec.channels} channels; the limit is {max_channels}")
        if codec.sample_rate not in SAMPLE_RATES:
            limits = f"{SAMPLE_RATES[0]} to {SAMPLE_RATES[-1]} Hz"
            raise InputError(f"{path}: has a sample rate of {codec.sample_rate} Hz; the limits are {limits}")
        check_duration_limit(path, _get_declared_seconds(container, track))
    if (channel_count := sum(track.codec_context.channels for track in tracks)) > MAX_ARRAY_CHANNEL_COUNT:
        raise InputError(
            f"{path}: has {channel_count} channels in all its tracks; the limit is {MAX_ARRAY_CHANNEL_COUNT}"
        )
    return tracks


def check_duration_limit(path: Path, seconds: float) -> None:
    """Raise `InputError` if `seconds` exceeds `MAX_SECONDS`."""
    if seconds > MAX_SECONDS:
        raise InputError(f"{path}: is longer than the limit of {MAX_SECONDS // 3600} hours; split it")


def check_track_complete(path: Path, container: InputContainer, track: AudioStream, seconds: float) -> None:
    """Raise `InputError` if `seconds`, from the track's first sample to its last, is less than the header declares."""
    format_name, declared_seconds = container.format.name, _get_declared_seconds(container, track)
    if format_name not in ("flac", "aiff", "mp3"):
        declared_seconds = 0.98 * declared_seconds - _DURATION_TOLERANCE_SECONDS
    tolerance = _FLAC_DURATION_TOLERANCE_SECONDS if format_name == "flac" else _DURATION_TOLERANCE_SECONDS
    if seconds < declared_seconds - tolerance:
        raise _build_truncation_error(path)


def _build_truncation_error(path: Path) -> InputError:
    return InputError(f"{path}: is truncated: it is shorter than the length that its header declares")


def _get_declared_seconds(container: InputContainer, track: AudioStream) -> float:
    """Return the duration of `track` according to the header, or 0 if the header does not give it."""
    format_name, tick_seconds = container.format.name, float(track.time_base or 0)
    is_only_stream = len(container.streams) == 1
    # For these, FFmpeg estimates the duration from the bit rate or the last timestamp, or gives the longest stream's.
    if (
        format_name in ("aac", "amr", "ac3", "eac3", "mpeg", "mpegts", "ogg")
        or (format_name != "wav" and container.duration_estimation_method == "bitrate")
        or (format_name in ("asf", "rm") and not is_only_stream)
    ):
        return 0
    if track.duration:
        return track.duration * tick_seconds
    # Matroska gives a stream's end time in a tag. Otherwise only the end time of the file is known.
    if tag := re.fullmatch(r"(\d+):(\d\d):(\d\d(\.\d+)?)", track.metadata.get("DURATION", "")):
        end_seconds = int(tag[1]) * 3600 + int(tag[2]) * 60 + float(tag[3])
    else:
        end_seconds = (container.duration or 0) / av.time_base if is_only_stream else 0
    return end_seconds - (track.start_time or 0) * tick_seconds
