"""Measure the error of WADA-SNR, and the time and memory of SRMR on one hour of audio.

python -m benchmarks.measures LIBRISPEECH
"""

import sys
import time
import tracemalloc
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ausculta.audio.decode import SAMPLE_RATE, is_audio_file, read_audio
from ausculta.audio.snr import estimate_wada_snr
from ausculta.audio.srmr import compute_srmr
from ausculta.core.types import Waveform


def compute_wada_errors(clips: Sequence[Waveform], snrs_db: Sequence[int], silence_fraction: float) -> list[float]:
    """Return the absolute error in dB for each clip and SNR, with zero padding as `silence_fraction` of the input."""
    rng = np.random.default_rng(0)
    errors = []
    for clip in clips:
        for snr_db in snrs_db:
            mixture = clip + rng.normal(0, clip.std() * 10 ** (-snr_db / 20), len(clip)).astype(np.float32)
            errors.append(
                abs(
                    estimate_wada_snr(
                        np.pad(mixture, (round(len(clip) * silence_fraction / (1 - silence_fraction)), 0))
                    )
                    - snr_db
                )
            )
    return errors


def main(data_directory: Path) -> None:
    """Run both benchmarks on the recordings in `data_directory`."""
    clips = [read_audio(path) for path in sorted(data_directory.rglob("*")) if is_audio_file(path)]
    speech = np.concatenate(clips)
    hour_waveform = np.resize(speech, 3600 * SAMPLE_RATE)
    tracemalloc.start()
    start_seconds = time.process_time()
    compute_srmr(hour_waveform)
    peak_bytes = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    print(
        f"SRMR, one hour: {time.process_time() - start_seconds:.0f} s, "
        f"{peak_bytes / 1e6:.0f} MB beyond the samples and filters"
    )
    for snrs_db, silence_fraction in (([0, 5, 10, 15, 20], 0), ([0, 5, 10, 15, 20], 0.07), ([40], 0)):
        median_error_db, p95_error_db = np.percentile(compute_wada_errors(clips, snrs_db, silence_fraction), [50, 95])
        print(
            f"WADA-SNR at {snrs_db} dB, {silence_fraction:.0%} zeros: "
            f"median error {median_error_db:.1f} dB, 95% under {p95_error_db:.1f} dB"
        )


if __name__ == "__main__":
    main(Path(sys.argv[1]))
