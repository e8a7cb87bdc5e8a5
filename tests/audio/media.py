"""Generates audio and video files in the formats that phones and recorders write."""

import io
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import av
import numpy as np
from scipy import signal

LAYOUTS = {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1", 16: "hexadecagonal", 24: "22.2"}


def generate_harmonic_signal(seconds=2.0, rate=16_000):
    """Return an amplitude-modulated harmonic signal below 3 kHz, so that it is the same at every sample `rate`."""
    times = np.arange(round(seconds * rate)) / rate
    harmonics = sum(
        np.sin(2 * np.pi * harmonic * (150 * times + 4 * np.sin(3 * times))) / harmonic for harmonic in range(1, 9)
    )
    return (0.2 * harmonics * np.sin(np.pi * 2.3 * times) ** 2).astype(np.float32)


def write_media_file(
    path, samples, *, codec="pcm_s16le", rate=16_000, video=False, tags=None, options=None, container=None
):
    """Encode `samples`, shaped (time,) or (time, channel), to `path` and return `path`."""
    samples = np.asarray(samples, np.float32).reshape(len(samples), -1)
    layout = LAYOUTS[samples.shape[1]]
    with av.open(str(path), "w", format=container, options=options) as file:
        file.metadata.update(tags or {})
        video_stream = file.add_stream("mpeg4", rate=5, width=32, height=32) if video else None
        stream = file.add_stream(codec, rate=rate, layout=layout, bit_rate=64_000 * samples.shape[1])
        if video_stream:
            for _ in range(5 * len(samples) // rate):
                file.mux(video_stream.encode(av.VideoFrame.from_ndarray(np.zeros((32, 32, 3), np.uint8))))
            file.mux(video_stream.encode(None))
        for start in range(0, len(samples), 4096):
            frame = av.AudioFrame.from_ndarray(samples[start : start + 4096].reshape(1, -1), "flt", layout)
            frame.sample_rate, frame.pts = rate, start
            file.mux(stream.encode(frame))
        file.mux(stream.encode(None))
    return path


@dataclass
class Track:
    """One audio stream. Packets that start inside a (start, end) range of `gaps`, in seconds, are not muxed."""

    samples: np.ndarray
    codec: str = "libopus"
    rate: int = 48_000
    start_seconds: float = 0
    gaps: Sequence[tuple[float, float]] = ()
    jitter_seconds: float = 0
    """Packets are timestamped on arrival, in bursts at this interval."""
    delay: tuple[float, float] = (0, 0)
    """(start, seconds): packets from `start` on are delayed by `seconds`."""


def retime_packets(packets, track):
    """Yield `packets` with the gaps, delay and jitter of `track` applied."""
    for index, packet in enumerate(packets):
        seconds = float((packet.pts or 0) * packet.time_base)
        if packet.size and any(start <= seconds < end for start, end in track.gaps):
            continue
        delay_seconds = track.delay[1] * (seconds >= track.delay[0])
        if track.jitter_seconds and index and seconds < len(track.samples) / track.rate - 0.4:
            delay_seconds += 0.9 * (-seconds % track.jitter_seconds)
        if delay_seconds:
            packet.pts = packet.dts = packet.pts + round(delay_seconds / float(packet.time_base))
        yield packet


def mux_tracks(container_format, *tracks, video_range=None, options=None):
    """Return the bytes of a file with `tracks`, and with a video stream over `video_range` (start, end) if given."""
    buffer, packets = io.BytesIO(), []
    with av.open(buffer, "w", format=container_format, options=options) as file:
        if video_range:
            codec = {"flv": "flv", "asf": "wmv2"}.get(container_format, "mpeg2video")
            video_stream = file.add_stream(codec, rate=25, width=32, height=32)
        streams = [
            file.add_stream(
                track.codec,
                rate=track.rate,
                layout=LAYOUTS[track.samples.size // len(track.samples)],
                bit_rate=64_000,
                options={"aac": {"aac_coder": "fast"}, "vorbis": {"strict": "experimental"}}.get(track.codec),
            )
            for track in tracks
        ]
        for index in range(*(round(25 * seconds) for seconds in video_range or (0, 0))):
            video_frame = av.VideoFrame(32, 32)
            video_frame.pts = index
            packets += video_stream.encode(video_frame)
        packets += video_stream.encode(None) if video_range else []
        for stream, track in zip(streams, tracks, strict=True):
            encoded = []
            for start in range(0, len(track.samples), 960):
                block = np.ascontiguousarray(track.samples[start : start + 960], np.float32).reshape(1, -1)
                frame = av.AudioFrame.from_ndarray(block, "flt", stream.codec_context.layout)
                frame.sample_rate, frame.time_base = track.rate, Fraction(1, track.rate)
                frame.pts = start + round(track.start_seconds * track.rate)
                encoded += stream.encode(frame)
            packets += retime_packets(encoded + stream.encode(None), track)
        file.mux(sorted(packets, key=lambda packet: (packet.dts or 0) * packet.time_base))
    return buffer.getvalue()


def generate_chirp(seconds, rate=16_000):
    """Return a sweep that is the same at every `rate` and whose frequency identifies the time."""
    time = np.arange(round(seconds * rate)) / rate
    return (0.3 * np.sin(2 * np.pi * (200 * time + 300 * time**2))).astype(np.float32)


def find_lag_seconds(samples, reference, start_seconds, end_seconds):
    """Return how much later the given range of `reference` occurs in `samples`. Both are at 16 kHz."""
    excerpt = reference[round(start_seconds * 16_000) : round(end_seconds * 16_000)]
    return np.abs(signal.correlate(samples, excerpt, "valid", "fft")).argmax() / 16_000 - start_seconds


def write_bytes(directory, content):
    """Write `content` to a new file in `directory` and return its path."""
    path = directory / f"media{len(list(directory.iterdir()))}"
    path.write_bytes(content)
    return path
