"""The privacy paper's cumulative signal attack (CSA), as published. `csa_optimisation` has its equations."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from ausculta.core.errors import InputError
from ausculta.core.types import Waveform
from ausculta.corpus.audio_view import DecodedView
from ausculta.models.asr.words import is_content_word
from ausculta.protect.base import setting

if TYPE_CHECKING:
    from ausculta.models.asr.alignment import AlignedWindow
    from ausculta.models.asr.ctc import CtcRecogniser

_DECOY_WORDS = """
ox ax map fog ink oak rope moss drum sail lemon cargo tiger plant marble rocket violin carpet lantern granite
harvest compass mountain umbrella notebook festival telescope waterfall orchestra lighthouse typewriter strawberry
"""


@dataclass(frozen=True)
class CumulativeSignalAttack:
    """Adversarial noise against one recogniser. Listeners and other recognisers still recover words and voice."""

    name: ClassVar[str] = "csa"
    sample_multiplier: ClassVar[float] = 1

    epsilon: float = setting(0.01, "Maximum perturbation per sample; full scale is 1.")
    step: float = setting(0.01, "Step size of projected gradient descent.")
    steps: int = setting(100, "Number of gradient descent steps.")
    patch: int = setting(5, "Length of a perturbation patch, in samples.")
    windows: Literal["proportional", "aligned"] = setting("proportional", "How keywords are located in time.")
    cumulative: bool = setting(True, "Whether patches are summed over time.")
    surrogate: str = setting("facebook/wav2vec2-base-960h", "CTC speech recogniser that the perturbation targets.")
    device: str = "auto"

    def __post_init__(self) -> None:
        if not (0 < self.epsilon <= 1 and 0 < self.step <= 1):
            raise InputError(f"The settings epsilon and step must be in (0, 1], got {self.epsilon} and {self.step}.")
        if not (1 <= self.steps <= 10_000 and 1 <= self.patch <= 16_000):
            raise InputError(
                "The settings must satisfy 1 <= steps <= 10000 and 1 <= patch <= 16000, "
                f"got steps={self.steps}, patch={self.patch}."
            )

    def protect(self, view: DecodedView, rng: np.random.Generator) -> Waveform:
        """Return the waveform of `view` with a perturbation of at most `epsilon` per sample."""
        from ausculta.models.asr.alignment import align_words
        from ausculta.models.asr.recogniser import load_ctc_recogniser
        from ausculta.models.device import lock_device

        surrogate = load_ctc_recogniser(self.surrogate, self.device)
        aligned_windows = align_words(surrogate, view.samples, view.text)
        perturbed_windows = []
        for aligned_window in aligned_windows:
            clean_waveform = view.samples[aligned_window.window].clip(-1, 1)
            with lock_device(surrogate.device):
                perturbed = self._perturb_window(surrogate, clean_waveform, aligned_window, rng)
            # The paper does not cover a window with no keyword or too few frames for its transcript.
            # Such a window must not be released unmodified.
            if np.array_equal(perturbed, clean_waveform):
                perturbed = (
                    (clean_waveform + rng.uniform(-self.epsilon, self.epsilon, len(clean_waveform)))
                    .clip(-1, 1)
                    .astype(np.float32)
                )
            perturbed_windows.append(perturbed)
        return np.concatenate(perturbed_windows)

    def _perturb_window(
        self, surrogate: "CtcRecogniser", samples: Waveform, aligned_window: "AlignedWindow", rng: np.random.Generator
    ) -> Waveform:
        import torch

        from ausculta.protect.audio import csa_optimisation

        spans = aligned_window.word_spans
        if self.windows == "proportional" or spans is None:
            spans = compute_proportional_windows(len(aligned_window.words), len(samples))
        keyword_sample_mask = np.zeros(len(samples), dtype=np.float32)
        for word, (start, end) in zip(aligned_window.words, spans, strict=True):
            keyword_sample_mask[start:end] = is_content_word(word)
        if not keyword_sample_mask.any():
            return samples
        clean_waveform = torch.tensor(samples, device=surrogate.device)
        keyword_patch_mask = (
            csa_optimisation.compute_patch_means(torch.tensor(keyword_sample_mask, device=surrogate.device), self.patch)
            > 0
        )
        target_words = sample_target_transcript(aligned_window.words, rng)
        target_tokens = [
            token for word in target_words for token in (*surrogate.tokenise_word(word), surrogate.space_id)
        ]

        def apply_perturbation(delta: torch.Tensor) -> torch.Tensor:
            patch_means = csa_optimisation.compute_patch_means(delta, self.patch)
            patch_values = (
                csa_optimisation.compute_cumulative_signal(patch_means, keyword_patch_mask)
                if self.cumulative
                else patch_means * keyword_patch_mask
            )
            return csa_optimisation.compute_adversarial_waveform(
                clean_waveform,
                csa_optimisation.expand_patches(patch_values, self.patch, len(clean_waveform)),
                self.epsilon,
            )

        def compute_loss(delta: torch.Tensor) -> torch.Tensor:
            return csa_optimisation.compute_target_loss(surrogate, apply_perturbation(delta), target_tokens)

        delta = csa_optimisation.run_pgd(
            compute_loss,
            torch.zeros_like(clean_waveform),
            step_size=self.step,
            epsilon=self.epsilon,
            step_count=self.steps,
        )
        return apply_perturbation(delta).cpu().numpy()


def sample_target_transcript(words: Sequence[str], rng: np.random.Generator) -> list[str]:
    """Replace each content word with a random decoy of similar length. Fillers and function words are unchanged."""

    def sample_decoy(word: str) -> str:
        candidates = [candidate for candidate in _DECOY_WORDS.split() if candidate != word.lower()]
        return str(rng.choice(sorted(candidates, key=lambda candidate: abs(len(candidate) - len(word)))[:4]))

    return [sample_decoy(word) if is_content_word(word) else word for word in words]


def compute_proportional_windows(word_count: int, sample_count: int) -> NDArray[np.int64]:
    """Divide `sample_count` samples equally among the words, and return `(word_count, 2)` start and end indices."""
    boundaries = np.linspace(0, sample_count, word_count + 1).round().astype(np.int64)
    return np.column_stack([boundaries[:-1], boundaries[1:]])
