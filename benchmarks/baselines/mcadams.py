"""The McAdams baseline of VoicePrivacy 2024: batched Burg LPC, then per-frame pole warping, with one process per core.

python -m benchmarks.baselines.mcadams OUT FILE...
"""

import sys
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path

import librosa
import numpy as np
import soundfile
from scipy import signal

FRAME_SAMPLES, HOP_SAMPLES, LPC_ORDER, MCADAMS_COEFFICIENT = 320, 160, 20, 0.8


def anonymise_waveform(samples):
    """Return `samples` with each frame's LPC pole angles raised to the power `MCADAMS_COEFFICIENT`."""
    window = np.sqrt(np.hanning(FRAME_SAMPLES) * HOP_SAMPLES / np.hanning(FRAME_SAMPLES).sum())
    frames = librosa.util.frame(samples + 1e-7, frame_length=FRAME_SAMPLES, hop_length=HOP_SAMPLES).T * window
    filters = librosa.lpc(frames + 1e-7, order=LPC_ORDER, axis=1)
    poles = np.array([signal.tf2zpk([1], coefficients)[1] for coefficients in filters])
    angles = np.angle(poles)
    angles = np.where(poles.imag == 0, angles, np.sign(angles) * np.abs(angles) ** MCADAMS_COEFFICIENT)
    output = np.zeros(len(samples))
    for index, warped_poles in enumerate(np.abs(poles) * np.exp(1j * angles)):
        residual = signal.lfilter(filters[index], 1, frames[index])
        output[index * HOP_SAMPLES : index * HOP_SAMPLES + FRAME_SAMPLES] += (
            signal.lfilter([1], np.poly(warped_poles).real, residual) * window
        )
    return output


def anonymise_file(output_directory, path):
    """Write the anonymised, peak-normalised audio of `path` to `output_directory`."""
    samples, sample_rate = soundfile.read(path, dtype="float32")
    output = anonymise_waveform(samples)
    soundfile.write(Path(output_directory, Path(path).stem + ".wav"), output / np.abs(output).max(), sample_rate)


def anonymise_files(output_directory, paths):
    """Anonymise `paths` into `output_directory`, in a process pool if there are several."""
    Path(output_directory).mkdir(exist_ok=True)
    if len(paths) == 1:
        return anonymise_file(output_directory, paths[0])
    with ProcessPoolExecutor() as pool:
        list(pool.map(partial(anonymise_file, output_directory), paths))


if __name__ == "__main__":
    anonymise_files(sys.argv[1], sys.argv[2:])
