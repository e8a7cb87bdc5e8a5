"""Measure the effect of `csa` and its variants on the surrogate recogniser and on a held-out recogniser.

python -m benchmarks.csa LIBRISPEECH [--clips 3]
"""

import argparse
import time

import numpy as np

from ausculta.attack.content.recovery import DEFAULT_RECOGNISERS, score_transcripts
from ausculta.attack.utility.audio_quality import compute_snr_db
from ausculta.audio.decode import SAMPLE_RATE, read_audio
from ausculta.corpus.audio_view import DecodedView
from ausculta.corpus.load import load_corpus
from ausculta.models.asr.recogniser import RecogniserSpec
from ausculta.protect.features.pipeline import ProtectionPipeline

VARIANTS = (
    "csa",
    "csa:windows=aligned",
    "csa:windows=aligned,step=0.00001",
    "csa:windows=aligned,step=0.002,epsilon=0.02,cumulative=false",
)


def main():
    """Print each recogniser's WER and content word recovery rate for each variant."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--clips", type=int, default=3, help="Number of recordings, starting with the shortest.")
    arguments = parser.parse_args()
    recordings = sorted(load_corpus(arguments.data), key=lambda recording: recording.info.seconds)[: arguments.clips]
    views = [DecodedView(read_audio(recording.path), recording.segments) for recording in recordings]
    transcripts, speaker_ids = (
        [recording.text for recording in recordings],
        [recording.speaker for recording in recordings],
    )
    recognisers = {name: RecogniserSpec.from_name(name).load_model() for name in DEFAULT_RECOGNISERS}

    def print_scores(title, clips):
        print(title)
        for name, recogniser in recognisers.items():
            hypotheses = recogniser.transcribe_waveforms(clips)
            wer, recovery_rate = score_transcripts(transcripts, hypotheses, hypotheses, speaker_ids, seed=0)[
                "protected"
            ]
            print(f"    {name}: WER {wer:.2f}, content words {recovery_rate:.2f}", flush=True)

    print_scores("original", [view.samples for view in views])
    for variant in VARIANTS:
        method, start_seconds = ProtectionPipeline.from_string(variant).audio_protection, time.process_time()
        clips = [method.protect(view, np.random.default_rng(0)) for view in views]
        real_time_factor = (time.process_time() - start_seconds) * SAMPLE_RATE / sum(map(len, clips))
        snr_db = np.mean([compute_snr_db(view.samples, clip) for view, clip in zip(views, clips, strict=True)])
        print_scores(f"{variant}: {real_time_factor:.1f} CPU s per second of audio, SNR {snr_db:.0f} dB", clips)


if __name__ == "__main__":
    main()
