"""Compare the speed and accuracy of Ausculta's Whisper decoder with transformers in float32, one file at a time.

    python -m benchmarks.recognisers LIBRISPEECH [--clips 16]

The second condition is white noise at 0 dB SNR, which would reveal a weaker attacker.
"""

import argparse
import time

import numpy as np
import torch
from transformers import WhisperForConditionalGeneration, WhisperProcessor

from ausculta.attack.content.recovery import score_transcripts
from ausculta.audio.decode import SAMPLE_RATE, read_audio
from ausculta.corpus.load import load_corpus
from ausculta.models.asr.recogniser import RecogniserSpec
from ausculta.models.pretrained import load_model, resolve_model_directory


def main():
    """Print each decoder's CPU time, WER and content word recovery rate in both conditions."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data")
    parser.add_argument("--clips", type=int, default=16)
    parser.add_argument("--model", default="openai/whisper-small")
    arguments = parser.parse_args()
    corpus = load_corpus(arguments.data).recordings
    recordings = corpus[:: len(corpus) // arguments.clips]
    transcripts, speaker_ids = (
        [recording.text for recording in recordings],
        [recording.speaker for recording in recordings],
    )
    clean_clips, rng = [read_audio(recording.path) for recording in recordings], np.random.default_rng(0)
    noisy_clips = [clip + clip.std() * rng.standard_normal(len(clip), dtype=np.float32) for clip in clean_clips]
    model = load_model(WhisperForConditionalGeneration, arguments.model)
    processor = WhisperProcessor.from_pretrained(resolve_model_directory(arguments.model))

    @torch.inference_mode()
    def transcribe_with_transformers(clips):
        mels = [processor(clip, sampling_rate=SAMPLE_RATE, return_tensors="pt").input_features for clip in clips]
        return [processor.decode(model.generate(mel, language="en")[0], skip_special_tokens=True) for mel in mels]

    decoders = {
        "Ausculta": RecogniserSpec.from_name(arguments.model, "cpu").load_model().transcribe_waveforms,
        "transformers": transcribe_with_transformers,
    }
    for condition, clips in (("clean", clean_clips), ("0 dB", noisy_clips)):
        for name, transcribe in decoders.items():
            start_seconds = time.process_time()
            hypotheses = transcribe(clips)
            seconds = time.process_time() - start_seconds
            wer, recovery_rate = score_transcripts(transcripts, hypotheses, hypotheses, speaker_ids, seed=0)[
                "protected"
            ]
            print(
                f"{condition}, {name}: {seconds:.1f} CPU s, WER {wer:.3f}, content words {recovery_rate:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main()
