"""Time stretching that preserves pitch."""

import contextlib
import math

import av
import numpy as np
from av.filter import Graph

from ausculta.audio.decode import SAMPLE_RATE
from ausculta.core.types import Waveform


def change_tempo(samples: Waveform, rate: float) -> Waveform:
    """Return `samples` at `rate` times the tempo, by FFmpeg's waveform-similarity overlap-add (WSOLA)."""
    # One `atempo` filter requires a rate of at least 0.5, and skips samples at rates above 2.
    stage_count = max(1, math.ceil(abs(math.log2(rate))))
    graph = Graph()
    source = graph.add_abuffer(sample_rate=SAMPLE_RATE, format="flt", layout="mono")
    tempo_filters = [graph.add("atempo", str(rate ** (1 / stage_count))) for _ in range(stage_count)]
    graph.link_nodes(source, *tempo_filters, graph.add("abuffersink")).configure()
    # The filter discards its last partial window, so pad the input with silence.
    frame = av.AudioFrame.from_ndarray(np.pad(samples, (0, SAMPLE_RATE))[None], format="flt", layout="mono")
    frame.sample_rate = SAMPLE_RATE
    graph.push(frame)
    graph.push(None)
    blocks = []
    with contextlib.suppress(av.EOFError):
        while True:
            blocks.append(graph.pull().to_ndarray()[0])
    return np.concatenate(blocks, dtype=np.float32)[: max(1, round(len(samples) / rate))]
