"""The privacy paper's four white-box attacks. The paper names them without definitions, so they are defined here."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from sklearn.linear_model import RidgeCV

from ausculta.attack.folds import Fold
from ausculta.attack.speaker.scoring import compute_cosine_scores, compute_negative_squared_distance
from ausculta.attack.speaker.vector_attacks import compute_untrained_scores
from ausculta.core.types import FeatureMatrix, IndexArray, ScoreMatrix
from ausculta.protect.features.inputs import get_embedding_columns
from ausculta.protect.features.protector import Protector, apply_layers
from ausculta.stats.scaler import Scaler

_INVERSION_STEP_COUNT = 100
_MIN_RELATIVE_NOISE = 0.1  # In standard deviations. Keeps the loss finite for a dimension without noise.


@dataclass(frozen=True, eq=False)
class WhiteBoxInputs:
    """The data available to a white-box attacker in one fold."""

    fold: Fold
    original_table: pd.DataFrame
    """Unprotected features, for enrolment from other visits and for training on speakers who are not held out."""
    self_protected_table: pd.DataFrame
    """The same features after the audio protection, if there is one."""
    group_ids: IndexArray
    """Two groups per speaker, by visit parity. A recording is never scored against enrolments from its own group."""

    @property
    def enrolment_tables(self) -> list[pd.DataFrame]:
        """`original_table`, and `self_protected_table` if it is a different object."""
        return (
            [self.original_table]
            if self.self_protected_table is self.original_table
            else [self.original_table, self.self_protected_table]
        )


@dataclass(frozen=True, eq=False)
class AttackPrediction:
    """The output of one matching rule of an attack: `(enrolment, test)` scores and an optional reconstruction."""

    scores: ScoreMatrix
    reconstruction: FeatureMatrix | None = None
    """The estimated encoder input. If None, the input of the best-matching enrolment recording is used."""


def run_gradient_inversion(inputs: WhiteBoxInputs) -> Iterator[AttackPrediction]:
    """Reconstruct the encoder input of each released vector by gradient descent, and score it against enrolments."""
    protector = inputs.fold.protector
    reconstruction = invert_encoder(protector, inputs.fold.released)
    # Inversion recovers only what the encoder preserves, so it is also applied to the enrolment side.
    for enrolment_vectors in (
        *map(protector.prepare_inputs, inputs.enrolment_tables),
        invert_encoder(protector, protector.encode_table(inputs.self_protected_table)),
    ):
        yield from (
            AttackPrediction(scores, reconstruction)
            for scores in _list_untrained_scores(enrolment_vectors, reconstruction)
        )


def run_parameter_exploitation(inputs: WhiteBoxInputs) -> Iterator[AttackPrediction]:
    """Pass enrolment features through the encoder and the speaker head, and score the outputs against the release."""
    protector, released = inputs.fold.protector, inputs.fold.released
    for enrolment_vectors in map(protector.encode_table, inputs.enrolment_tables):
        yield from map(
            AttackPrediction,
            _list_untrained_scores(
                enrolment_vectors[:, protector.informative_mask], released[:, protector.informative_mask]
            ),
        )
        if speaker_head := protector.speaker_head:
            yield from map(
                AttackPrediction,
                _list_untrained_scores(
                    apply_layers(speaker_head, enrolment_vectors), apply_layers(speaker_head, released)
                ),
            )


def run_multi_stage_attack(inputs: WhiteBoxInputs) -> Iterator[AttackPrediction]:
    """Regress speaker embeddings on the released vectors of training speakers, and score the predicted embeddings."""
    fold, train_mask = inputs.fold, ~inputs.fold.held_out_mask
    embeddings = inputs.original_table[get_embedding_columns(inputs.original_table)].to_numpy()
    release_scaler = Scaler.fit(fold.released)

    def standardise_vectors(vectors: FeatureMatrix) -> FeatureMatrix:
        return release_scaler(vectors)[:, fold.protector.informative_mask]

    def fit_regression(targets: FeatureMatrix) -> Callable[[FeatureMatrix], FeatureMatrix]:
        scaler = Scaler.fit(targets[train_mask])
        ridge = RidgeCV(np.logspace(-1, 4, 6)).fit(
            standardise_vectors(fold.released[train_mask]), scaler.subtract_mean(targets[train_mask])
        )
        return lambda vectors: ridge.predict(standardise_vectors(vectors)).reshape(targets.shape) + scaler.mean

    predict_embeddings = fit_regression(embeddings)
    reconstruction = fit_regression(fold.protector.prepare_inputs(inputs.original_table))(fold.released)
    # The regression biases vectors toward its training speakers, so it is also applied to the enrolment side.
    for enrolment_vectors in (embeddings, predict_embeddings(fold.protector.encode_table(inputs.self_protected_table))):
        yield from (
            AttackPrediction(scores, reconstruction)
            for scores in _list_untrained_scores(enrolment_vectors, predict_embeddings(fold.released))
        )


def run_knowledge_guided_attack(inputs: WhiteBoxInputs) -> Iterator[AttackPrediction]:
    """Average each group's vectors, weight the dimensions by their known noise and shuffling, and score the result."""
    protector, released = inputs.fold.protector, inputs.fold.released
    pooled_release = pd.DataFrame(released).groupby(inputs.group_ids).transform("mean").to_numpy()
    pooled_noise_variance = protector.noise**2 / np.bincount(inputs.group_ids)[inputs.group_ids].mean()
    for enrolment_vectors in map(protector.encode_table, inputs.enrolment_tables):
        enrolment_vectors = pd.DataFrame(enrolment_vectors).groupby(inputs.group_ids).transform("mean").to_numpy()
        variance = Scaler.fit(enrolment_vectors).subtract_mean(enrolment_vectors).var(axis=0)
        weights = ~protector.shuffled_mask * np.sqrt(variance / (variance + pooled_noise_variance + 1e-18))
        weighted_enrolment, weighted_release = (
            Scaler.fit(side)(side) * weights for side in (enrolment_vectors, pooled_release)
        )
        yield AttackPrediction(compute_cosine_scores(weighted_enrolment, weighted_release))
        yield AttackPrediction(compute_negative_squared_distance(weighted_enrolment, weighted_release))


def invert_encoder(protector: Protector, released: FeatureMatrix) -> FeatureMatrix:
    """Return the maximum a posteriori `(recording, input)` encoder inputs for `released`.

    The prior on the inputs is standard normal, and the likelihood is Gaussian with the protector's noise.
    """
    if not protector.encoder:
        # The identity requires no optimisation, and a shuffled dimension is independent of its recording.
        return np.where(protector.informative_mask, released, Scaler.fit(released).mean)
    layers = tuple(tuple(torch.tensor(parameter).float() for parameter in layer) for layer in protector.encoder)
    scaler = Scaler.fit(released)
    noise_std = np.hypot(protector.noise, _MIN_RELATIVE_NOISE * scaler.std)
    targets, noise_std_tensor = (
        torch.tensor(array).float() for array in (scaler.subtract_mean(released) + scaler.mean, noise_std)
    )
    inputs = torch.zeros(len(released), len(protector.input_columns), requires_grad=True)
    optimiser = torch.optim.Adam([inputs], lr=0.1)
    for _ in range(_INVERSION_STEP_COUNT):
        optimiser.zero_grad()
        residuals = (apply_layers(layers, inputs) - targets) / noise_std_tensor  # type: ignore[arg-type]
        (residuals.square().sum() + inputs.square().sum()).backward()
        optimiser.step()
    return inputs.detach().double().numpy()


def _list_untrained_scores(enrolment_vectors: FeatureMatrix, test_vectors: FeatureMatrix) -> list[ScoreMatrix]:
    return list(compute_untrained_scores(enrolment_vectors, test_vectors).values())


WHITE_BOX_ATTACKS: dict[str, Callable[[WhiteBoxInputs], Iterator[AttackPrediction]]] = {
    "gradient inversion": run_gradient_inversion,
    "parameter exploitation": run_parameter_exploitation,
    "multi-stage": run_multi_stage_attack,
    "knowledge-guided": run_knowledge_guided_attack,
}
