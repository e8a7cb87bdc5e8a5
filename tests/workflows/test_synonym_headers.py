"""`protect` and `withdraw` accept synonyms of the manifest's column names."""

import pandas as pd

from ausculta import protect_corpus, withdraw_speaker
from tests.corpus.trees import create_audio_files


def test_protect_and_withdraw_accept_subject_and_gender_columns(tmp_path):
    paths = [f"{index}.wav" for index in range(7)]
    create_audio_files(tmp_path, *paths)
    subjects = ["s0", "s0", "s1", "s2", "s3", "s4", "s5"]
    pd.DataFrame({"filename": paths, "subject": subjects, "gender": "F"}).to_csv(tmp_path / "m.csv", index=False)
    release_directory, key_path = tmp_path / "release", tmp_path / "key.csv"
    result = protect_corpus(
        tmp_path / "m.csv", release_directory, key=key_path, keep=["gender"], cache=tmp_path / "cache"
    )
    assert result.manifest.columns.tolist() == ["path", "speaker", "gender"]
    assert withdraw_speaker(release_directory, "s0", key=key_path).remaining == 5
