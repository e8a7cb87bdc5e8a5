"""The input table of feature protections, with one row per recording."""

import numpy as np
import pandas as pd

from ausculta.audio.pitch import FRAME_RATE
from ausculta.audio.prosody import PAPER_FEATURES, PAUSE_FRAMES
from ausculta.core.types import Float64Array

_EMBEDDING_PREFIX = "speaker_"


def build_input_table(prosody: pd.DataFrame, embeddings: Float64Array | None = None) -> pd.DataFrame:
    """Return `prosody` with log transforms of its skewed measures, and any `embeddings` as `speaker_N` columns."""
    # For speech without pauses, impute the pause threshold as a known upper bound. Silence stays missing.
    mean_pause_seconds = prosody["mean_pause_s"].mask(prosody["pause_share"] == 0, PAUSE_FRAMES / FRAME_RATE)
    table = prosody.assign(
        log_mean_pause_s=np.log(mean_pause_seconds),
        log_voiced_runs_per_second=np.log(prosody["voiced_runs_per_second"]),
        log_log_f0_sd=np.log(prosody["log_f0_sd"] + 0.01),
    )
    return table if embeddings is None else table.join(pd.DataFrame(embeddings).add_prefix(_EMBEDDING_PREFIX))


def get_embedding_columns(table: pd.DataFrame) -> list[str]:
    """Return the names of the speaker embedding columns of `table`."""
    return [name for name in table.columns if name.startswith(_EMBEDDING_PREFIX)]


def get_paper_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns of the privacy paper's vector: the speaker embedding, then its four prosodic features."""
    return [*get_embedding_columns(table), *PAPER_FEATURES]
