"""Feature protections, their pipelines and their serialisation."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from ausculta.audio.prosody import PAPER_FEATURES
from ausculta.core.errors import InputError
from ausculta.protect.features.information import compute_guided_noise_std
from ausculta.protect.features.network import compute_total_loss, reverse_gradient
from ausculta.protect.features.pipeline import FEATURE_PROTECTIONS, ProtectionPipeline, create_feature_protection
from ausculta.protect.features.protector import Protector, apply_layers
from ausculta.protect.features.serialisation import SavedProtector
from tests.vectors import generate_feature_cohort

TABLE, SPEAKER_IDS = generate_feature_cohort()
LABELS = TABLE["speaker_3"].to_numpy() > 0


def fit_protector(name, **settings):
    return create_feature_protection(name, settings).fit(TABLE, SPEAKER_IDS, LABELS, 0)


@given(st.floats(0, 5))
def test_reverse_gradient_scales_gradient_by_negative_strength(strength):
    inputs = torch.linspace(-1, 2, 6, dtype=torch.float64, requires_grad=True)
    plain_gradient, reversed_gradient = (
        torch.autograd.grad(outputs.sin().square().sum(), inputs)[0]
        for outputs in (inputs, reverse_gradient(inputs, strength))
    )
    assert torch.equal(reverse_gradient(inputs, strength), inputs)
    assert torch.equal(reversed_gradient, -strength * plain_gradient)


def test_total_loss_matches_closed_form():
    loss = compute_total_loss(
        torch.tensor([[1.0, 2], [0, 0]]), torch.zeros(2, 2), torch.zeros(2, 4), torch.tensor([0, 3]), 0.3
    )
    assert loss.item() == pytest.approx(0.3 * 2.5 + 0.7 * np.log(4))


def test_gradient_reversal_reduces_speaker_accuracy_at_equal_learning_rates():
    def compute_speaker_accuracy(protector):
        return np.mean(
            apply_layers(protector.speaker_head, protector.encode_table(TABLE)).argmax(axis=1) == SPEAKER_IDS
        )

    assert (
        compute_speaker_accuracy(
            fit_protector("adversarial", epochs=25, speaker_rate=0.001, noise=0, lambda_start=-1, lambda_end=-1)
        )
        > 0.9
    )
    assert compute_speaker_accuracy(fit_protector("adversarial", epochs=25, speaker_rate=0.001, noise=0)) < 0.3


def test_guided_noise_perturbs_only_uninformative_dimensions():
    rng, informative_indices = np.random.default_rng(0), [2, 7, 11, 19]
    prosody, vectors = rng.normal(size=(2000, 4)), rng.normal(size=(2000, 20))
    vectors[:, informative_indices] = (
        np.abs(prosody) + 0.3 * vectors[:, informative_indices]
    )  # Uncorrelated, but informative.
    vectors *= np.geomspace(0.1, 10, 20)
    table = pd.DataFrame(vectors).add_prefix("z")
    protector = Protector(
        tuple(table), compute_guided_noise_std(vectors, prosody, 0.2, 0.6, 0), np.zeros(20, dtype=bool)
    )
    added_noise = protector.protect_table(table, rng) - vectors
    assert not added_noise[:, informative_indices].any()
    assert np.delete(added_noise.std(axis=0) / vectors.std(axis=0), informative_indices) == pytest.approx(0.6, abs=0.03)


@pytest.mark.parametrize(
    ("name", "expected_columns"),
    [
        ("shuffle-random", []),
        ("shuffle-shap", ["speaker_3"]),
        ("shuffle-mi-label", ["speaker_3"]),
        ("shuffle-mi-prosody", PAPER_FEATURES),
    ],
)
def test_shuffle_preserves_top_dimensions_and_permutes_others_independently(name, expected_columns):
    protector = fit_protector(name)
    encoded, released = protector.encode_table(TABLE), protector.protect_table(TABLE, np.random.default_rng(0))
    unchanged_mask = (encoded == released).all(axis=0)
    assert unchanged_mask.sum() == round(0.2 * encoded.shape[1])
    assert set(expected_columns) <= set(np.array(protector.input_columns)[unchanged_mask])
    assert np.array_equal(np.sort(encoded, axis=0), np.sort(released, axis=0))
    permutations = np.take_along_axis(encoded.argsort(axis=0), released.argsort(axis=0).argsort(axis=0), axis=0)[
        :, ~unchanged_mask
    ]
    assert np.unique(permutations, axis=1).shape == permutations.shape


def test_timing_protection_ignores_voice_columns():
    protector = fit_protector("timing")
    voice_columns = [name for name in TABLE if name.startswith("speaker_") or "f0" in name or "intensity" in name]
    released, released_without_voice = (
        protector.protect_table(table, np.random.default_rng(0)) for table in (TABLE, TABLE.drop(columns=voice_columns))
    )
    assert np.array_equal(released, released_without_voice)


def test_timing_protection_adds_declared_noise():
    protector = fit_protector("timing")
    released = protector.protect_table(TABLE, np.random.default_rng(0))
    assert (released - protector.encode_table(TABLE)).std(axis=0) == pytest.approx(protector.noise, rel=0.2)


def test_timing_protection_rejects_zero_noise():
    with pytest.raises(InputError, match="noise"):
        fit_protector("timing", noise=0)


@pytest.mark.parametrize("name", FEATURE_PROTECTIONS)
def test_saved_protector_round_trips(name, tmp_path):
    pipeline = ProtectionPipeline.from_string(
        f"gaussian+{name}:sigma=0.002" + (",epochs=1,dimensions=8" if name == "adversarial" else "")
    )
    saved = SavedProtector(pipeline, pipeline.feature_protection.fit(TABLE, SPEAKER_IDS, LABELS, 0))
    saved.save(tmp_path / "protector")
    loaded = SavedProtector.load(tmp_path / "protector")
    assert loaded.pipeline == pipeline == ProtectionPipeline.from_string(pipeline.title)
    assert np.array_equal(
        *(candidate.protector.protect_table(TABLE, np.random.default_rng(0)) for candidate in (saved, loaded))
    )
    assert (tmp_path / "protector").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("blur", "no method 'blur'"),
        ("timing+csa", "cannot be combined"),
        ("csa+timing:size=3", "no setting 'size'"),
        ("adversarial:alpha=2", "alpha must be between"),
        ("timing:noise", "must be a number"),
    ],
)
def test_invalid_pipeline_string_raises_input_error(text, message):
    with pytest.raises(InputError, match=message):
        ProtectionPipeline.from_string(text)
