"""The array type aliases of the package. Functions document the shapes."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

BoolArray = NDArray[np.bool_]
IndexArray = NDArray[np.intp]
Float32Array = NDArray[np.float32]
Float64Array = NDArray[np.float64]
FloatArray = NDArray[np.floating[Any]]

Waveform = NDArray[np.float32]
"""Mono audio with shape `(sample,)`, at 16 kHz unless stated otherwise. Full scale is 1."""

F0Contour = NDArray[np.float64]
"""F0 in Hz per 10 ms frame, 0 where unvoiced. Frame `i` covers `HOP_SAMPLES` samples from `i * HOP_SAMPLES`."""

Intervals = NDArray[np.int64]
"""Sorted, disjoint `(start, end)` rows with `end` exclusive, in samples at 16 kHz unless stated otherwise."""

AudioBlock = NDArray[np.float32]
"""Decoded audio with shape `(sample, channel)`."""

FrameMatrix = NDArray[np.float64]
"""Short frames of audio with shape `(frame, sample)`."""

FrameLevels = NDArray[np.float64]
"""The power of each frame in dB."""

PowerSpectrum = NDArray[np.float32]
"""The power in each frequency bin of one analysis window."""

FeatureMatrix = NDArray[np.float64]
"""Shape `(recording, dimension)`. NaN is a missing value."""

ScoreMatrix = NDArray[np.float64]
"""Verification scores with shape `(enrolment, test)`: higher is more similar. NaN is an excluded trial."""

LabelDraws = NDArray[np.bool_]
"""Binary labels with shape `(draw, recording)`. Real labels are one draw; a simulated effect has several."""
