"""The parameters that select a corpus, its columns and its speakers."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from ausculta.corpus.load import load_corpus
from ausculta.corpus.recording import Corpus


@dataclass(frozen=True, kw_only=True)
class CorpusConfig:
    """The source and the keywords of `load_corpus`."""

    data: str | Path | pd.DataFrame | Corpus
    score: str | None = None
    covariates: Sequence[str] = ()
    one_per_person: bool = False
    participant: str | None = None

    def load_corpus(self) -> Corpus:
        """Load `data` with these parameters. See `ausculta.load_corpus`."""
        return load_corpus(
            self.data,
            score=self.score,
            covariates=self.covariates,
            one_per_person=self.one_per_person,
            participant=self.participant,
        )
