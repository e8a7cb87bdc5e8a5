"""The baseline for `csa`: the privacy paper's method as an unoptimised PGD loop on the transformers model in float32.

python -m benchmarks.baselines.pgd FILE TEXT STEPS
"""

import functools
import sys
from pathlib import Path

import numpy as np
import torch
import transformers

from ausculta.audio.decode import read_audio
from ausculta.models.asr.words import is_content_word, split_words
from ausculta.models.pretrained import resolve_model_directory
from ausculta.protect.audio.csa import sample_target_transcript
from ausculta.protect.audio.csa_optimisation import clip_amplitude

EPSILON, PATCH_SAMPLES = 0.01, 5


@functools.cache
def load_reference_model():
    """Return the frozen wav2vec2 CTC model and its tokenizer."""
    model_directory = resolve_model_directory("facebook/wav2vec2-base-960h")
    model = transformers.AutoModelForCTC.from_pretrained(model_directory).eval().requires_grad_(False)
    return model, transformers.AutoTokenizer.from_pretrained(model_directory)


def compute_baseline_loss(waveform, transcript):
    """Return the CTC loss of `waveform` for a target that is sampled from `transcript` with seed 0."""
    model, tokenizer = load_reference_model()
    target = " ".join(sample_target_transcript(split_words(transcript), np.random.default_rng(0))).upper() + "|"
    normalised_waveform = (waveform - waveform.mean()) / (waveform.var(correction=0) + 1e-7).sqrt()
    return model(normalised_waveform[None], labels=tokenizer(target, return_tensors="pt").input_ids).loss


def run_baseline_pgd(samples, transcript, steps, step=0.01, cumulative=True):
    """Return `samples` after `steps` PGD iterations. The keywords have the names of the `csa` settings."""
    clean_waveform, words = (
        torch.tensor(samples[: len(samples) // PATCH_SAMPLES * PATCH_SAMPLES]),
        split_words(transcript),
    )
    patch_count = len(clean_waveform) // PATCH_SAMPLES
    keyword_mask = torch.tensor(list(map(is_content_word, words)))[
        torch.arange(patch_count) * len(words) // patch_count
    ]

    def apply_perturbation(delta):
        patch_means = delta.view(-1, PATCH_SAMPLES).mean(1) * keyword_mask
        perturbation = (patch_means.cumsum(0) if cumulative else patch_means).repeat_interleave(PATCH_SAMPLES)
        return clip_amplitude(clean_waveform + clip_amplitude(perturbation, EPSILON), 1)

    delta = torch.zeros_like(clean_waveform, requires_grad=True)
    for _ in range(steps):
        (gradient,) = torch.autograd.grad(compute_baseline_loss(apply_perturbation(delta), transcript), delta)
        delta = (delta - step * gradient.sign()).clamp(-EPSILON, EPSILON).detach().requires_grad_()
    return apply_perturbation(delta).detach().numpy()


if __name__ == "__main__":
    print(run_baseline_pgd(read_audio(Path(sys.argv[1])), sys.argv[2], int(sys.argv[3])).std())
