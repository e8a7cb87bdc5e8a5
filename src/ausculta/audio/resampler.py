"""Converts the decoded frames of one track, and the silence between them, to one-second blocks at 16 kHz."""

from collections.abc import Iterator

import av
import numpy as np

from ausculta.core.types import AudioBlock

SAMPLE_RATE = 16_000


_MIN_PADDING_SECONDS = 0.001


class TrackResampler:
    """All blocks have `channel_count` channels, and all but the last have `SAMPLE_RATE` samples.

    Attributes:
        position_seconds: The duration of all input so far, including silence.
        silence_seconds: The duration of the silence that was inserted.
    """

    def __init__(self, channel_count: int) -> None:
        self.position_seconds = self.silence_seconds = 0.0
        self._channel_count = channel_count
        self._resampler: av.AudioResampler | None = None
        self._remainder: AudioBlock = np.zeros((0, channel_count), np.float32)
        self._output_count = 0

    def resample_frame(self, frame: av.AudioFrame, layout: av.AudioLayout) -> list[AudioBlock]:
        """Append `frame`, converted to the `layout` of its stream, and return the blocks that it completes."""
        blocks: list[AudioBlock] = []
        self._resampler = self._resampler or _create_resampler(layout)
        try:
            outputs = self._resampler.resample(frame)
        except ValueError:  # Concatenated files can change their sample rate or channels in mid-stream.
            blocks = self._flush_resampler()
            self._resampler = _create_resampler(layout)
            outputs = self._resampler.resample(frame)
        self.position_seconds += frame.samples / frame.sample_rate
        for output in outputs:
            blocks += self._append_frame(output)
        return blocks

    def pad_until(self, seconds: float) -> Iterator[AudioBlock]:
        """Append silence up to the time `seconds`, and yield the blocks that it completes."""
        if seconds - self.position_seconds < _MIN_PADDING_SECONDS:
            return
        yield from self._flush_resampler()
        self.silence_seconds += seconds - self.position_seconds
        self.position_seconds = seconds
        while (missing_count := round(seconds * SAMPLE_RATE) - self._output_count) > 0:
            yield from self._append_samples(
                np.zeros((min(missing_count, SAMPLE_RATE), self._channel_count), np.float32)
            )

    def flush_blocks(self) -> list[AudioBlock]:
        """Return the remaining blocks."""
        blocks = self._flush_resampler()
        return [*blocks, self._remainder] if len(self._remainder) else blocks

    def _flush_resampler(self) -> list[AudioBlock]:
        frames = self._resampler.resample(None) if self._resampler else []
        self._resampler = None
        return [block for frame in frames for block in self._append_frame(frame)]

    def _append_frame(self, frame: av.AudioFrame) -> list[AudioBlock]:
        samples = np.asarray(frame.to_ndarray(), np.float32).reshape(frame.samples, -1)
        if samples.shape[1] != self._channel_count:  # Another segment has more channels: repeat these.
            samples = samples[:, np.arange(self._channel_count) % samples.shape[1]]
        return self._append_samples(samples)

    def _append_samples(self, samples: AudioBlock) -> list[AudioBlock]:
        self._output_count += len(samples)
        if len(self._remainder):
            samples = np.concatenate([self._remainder, samples])
        complete_count = len(samples) - len(samples) % SAMPLE_RATE
        self._remainder = samples[complete_count:]
        return [samples[start : start + SAMPLE_RATE] for start in range(0, complete_count, SAMPLE_RATE)]


def _create_resampler(layout: av.AudioLayout) -> av.AudioResampler:
    # Packed, not planar: PyAV mishandles frames with more than eight planes.
    return av.AudioResampler(format="flt", layout=layout, rate=SAMPLE_RATE, frame_size=SAMPLE_RATE)
