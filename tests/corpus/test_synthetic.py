from ausculta.audio.synthesis import synthesise_speech
from ausculta.corpus.synthetic import write_cohort


def test_write_cohort_is_independent_of_earlier_synthesis(tmp_path):
    def generate_cohort_bytes(name):
        (tmp_path / name).mkdir()
        write_cohort(tmp_path / name, speaker_count=2, test_speaker_count=0, visit_count=1)
        return {path.name: path.read_bytes() for path in (tmp_path / name).iterdir()}

    expected = generate_cohort_bytes("first")
    synthesise_speech("Something else.")
    assert len(expected) == 3
    assert generate_cohort_bytes("second") == expected
