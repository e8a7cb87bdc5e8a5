"""Encoding and decoding with a lossy codec."""

import io
from dataclasses import dataclass
from itertools import chain
from typing import ClassVar

import av
import numpy as np
from av.audio.stream import AudioStream

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.audio.degradation import pad_or_truncate
from ausculta.core.types import Intervals, Waveform


def apply_codec_round_trip(
    samples: Waveform, container_format: str, codec: str, sample_rate: int, kbps: int
) -> Waveform:
    """Encode `samples` with `codec` at `sample_rate` Hz and `kbps` kbit/s, and return them decoded at 16 kHz.

    The container records the codec delay and the decoder removes it, so the output is time-aligned with `samples`.
    """
    headroom = np.float32(max(1.0, np.abs(samples).max()))
    frame = av.AudioFrame.from_ndarray((samples / headroom)[None], format="flt", layout="mono")
    frame.sample_rate, frame.pts = SAMPLE_RATE, 0
    buffer = io.BytesIO()
    with av.open(buffer, "w", format=container_format) as output_container:
        stream = output_container.add_stream(codec, rate=sample_rate, layout="mono", bit_rate=1000 * kbps)
        assert isinstance(stream, AudioStream)
        output_container.mux([*stream.encode(frame), *stream.encode(None)])
    buffer.seek(0)
    resampler = av.AudioResampler(format="flt", layout="mono", rate=SAMPLE_RATE)
    with av.open(buffer, "r") as input_container:
        blocks = [
            block
            for decoded_frame in chain(input_container.decode(audio=0), [None])
            for block in resampler.resample(decoded_frame)
        ]
    return headroom * pad_or_truncate(np.concatenate([block.to_ndarray()[0] for block in blocks]), len(samples))


@dataclass(frozen=True)
class _Codec:
    level: int
    source: ClassVar[str] = "synthetic"
    container_format: ClassVar[str]
    codec: ClassVar[str]
    kbps: ClassVar[tuple[int, ...]]
    sample_rate: ClassVar[int] = SAMPLE_RATE

    @property
    def setting(self) -> str:
        """The bit rate, for tables."""
        return f"{self.kbps[self.level - 1]} kbit/s"

    def apply(self, samples: Waveform, speech_regions: Intervals, rng: np.random.Generator) -> Waveform:
        """Return `samples` after a codec round trip at the bit rate of `level`."""
        return apply_codec_round_trip(
            samples, self.container_format, self.codec, self.sample_rate, self.kbps[self.level - 1]
        )


class Mp3(_Codec):
    """MP3 in an MP4 container: at 16 kHz, FFmpeg 9.1 writes too short a codec delay into the MP3 header."""

    factor, container_format, codec, kbps = "mp3", "mp4", "libmp3lame", (64, 32, 24, 16)


class Opus(_Codec):
    """Opus in an Ogg container."""

    factor, container_format, codec, kbps = "opus", "ogg", "libopus", (32, 16, 10, 6)


class Telephone(_Codec):
    """G.726 at 8 kHz, as on cordless phones and trunk lines."""

    factor, container_format, codec, kbps, sample_rate = "telephone", "wav", "g726", (40, 32, 24, 16), 8000
