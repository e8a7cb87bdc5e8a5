"""Synthetic feature tables, for tests of feature protections and their attackers."""

import numpy as np
import pandas as pd

from ausculta.audio.prosody import compute_contour_features
from ausculta.protect.features.inputs import build_input_table


def generate_feature_cohort(speaker_count=30, recordings_per_speaker=4, seed=0):
    """Return an input table and its speaker ids. The embeddings identify the speaker; the prosody columns do not."""
    rng = np.random.default_rng(seed)
    speaker_ids = np.repeat(np.arange(speaker_count), recordings_per_speaker)
    column_names = [*compute_contour_features(np.ones(5)), "mean_intensity_db"]
    prosody = pd.DataFrame(rng.uniform(0.1, 0.5, (len(speaker_ids), len(column_names))), columns=column_names).assign(
        duration_s=7.0
    )
    embeddings = rng.normal(size=(speaker_count, 24))[speaker_ids] + 0.3 * rng.normal(size=(len(speaker_ids), 24))
    return build_input_table(prosody, embeddings), speaker_ids
