"""The privacy paper's feature protection. It specifies no layer sizes or optimiser, so those defaults are ours."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from ausculta.audio.prosody import PAPER_FEATURES
from ausculta.core.errors import InputError
from ausculta.core.types import IndexArray
from ausculta.protect.base import setting
from ausculta.protect.features.information import compute_guided_noise_std
from ausculta.protect.features.inputs import get_paper_columns
from ausculta.protect.features.protector import Protector, apply_layers
from ausculta.stats.scaler import Scaler

_SETTING_RANGES = {
    "alpha": (0, 1),
    "lambda_start": (-1, 100),
    "lambda_end": (-1, 100),
    "keep": (0, 1),
    "noise": (0, 10),
    "hidden": (1, 4096),
    "dimensions": (1, 1024),
    "epochs": (1, 10_000),
    "batch": (1, 100_000),
    "learning_rate": (1e-6, 0.1),
    "speaker_rate": (1e-6, 0.1),
}


@dataclass(frozen=True)
class Adversarial:
    """A speaker-adversarial encoder with added noise. An attacker who retrains can still identify speakers."""

    name: ClassVar[str] = "adversarial"
    hides_words: ClassVar[bool] = True
    needs_training: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = False

    alpha: float = setting(0.5, "Weight of the prosody loss; the speaker loss has weight 1 - alpha.")
    lambda_start: float = setting(2.0, "Gradient reversal weight in the first epoch; -1 disables reversal.")
    lambda_end: float = setting(1.0, "Gradient reversal weight in the last epoch.")
    keep: float = setting(0.2, "Fraction of dimensions without noise, ranked by mutual information with prosody.")
    noise: float = setting(0.6, "Noise scale of each remaining dimension, in its standard deviations.")
    hidden: int = setting(256, "Size of the encoder's hidden layer.")
    dimensions: int = setting(128, "Number of dimensions of the released vector.")
    epochs: int = setting(100, "Number of training epochs.")
    batch: int = setting(32, "Batch size, in recordings.")
    learning_rate: float = setting(0.001, "Learning rate of the Adam optimiser.")
    speaker_rate: float = setting(0.01, "Learning rate of the speaker head. If too low, identity is not removed.")

    def __post_init__(self) -> None:
        for name, (minimum, maximum) in _SETTING_RANGES.items():
            if not minimum <= getattr(self, name) <= maximum:
                raise InputError(
                    f"The setting {name} must be between {minimum} and {maximum}, got {getattr(self, name)}."
                )

    def fit(self, table: pd.DataFrame, speaker_ids: IndexArray, labels: NDArray[Any] | None, seed: int) -> Protector:
        """Train the encoder on `table` against `speaker_ids`, and compute the noise of each output dimension."""
        from ausculta.protect.features.network import train_network

        columns = get_paper_columns(table)
        scaler = Scaler.fit(table[columns].to_numpy())
        inputs = scaler(table[columns].to_numpy())
        prosody = inputs[:, -len(PAPER_FEATURES) :]
        encoder, speaker_head = train_network(
            inputs,
            prosody,
            speaker_ids,
            seed,
            hidden_size=self.hidden,
            output_size=self.dimensions,
            reversal_strengths=np.linspace(self.lambda_start, self.lambda_end, self.epochs),
            alpha=self.alpha,
            batch_size=self.batch,
            learning_rates=(self.learning_rate, self.speaker_rate),
        )
        noise_std = np.zeros(self.dimensions)
        if self.noise:
            noise_std = compute_guided_noise_std(apply_layers(encoder, inputs), prosody, self.keep, self.noise, seed)
        return Protector(
            tuple(columns), noise_std, np.zeros(self.dimensions, dtype=bool), scaler, encoder, speaker_head
        )
