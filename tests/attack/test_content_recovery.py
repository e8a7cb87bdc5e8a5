import dataclasses

import numpy as np
import pytest

from ausculta.attack.content.recovery import run_content_attack, score_transcripts
from ausculta.audio.decode import inspect_audio, read_audio
from ausculta.audio.tempo import change_tempo
from ausculta.audio.write import write_wav
from ausculta.corpus.recording import Recording

SPEAKER_IDS = [f"p{index // 2}" for index in range(60)]


def generate_transcripts(seed, word_count=12, vocabulary_size=400):
    rng = np.random.default_rng(seed)
    return [" ".join(f"w{word_id}" for word_id in rng.integers(vocabulary_size, size=word_count)) for _ in SPEAKER_IDS]


def score_hypotheses(references, hypotheses):
    return score_transcripts(references, references, hypotheses, SPEAKER_IDS, seed=0).set_index("metric")


def test_hallucinated_words_give_chance_recovery_and_capped_wer():
    table = score_hypotheses(generate_transcripts(0), generate_transcripts(1, word_count=25))
    recovery = table.loc["content_words_recovered"]
    assert table.loc["wer", "protected"] == 1
    assert recovery.protected > 0.03
    assert recovery.ci_low < recovery.chance < recovery.ci_high
    assert not recovery.leaks


def test_content_words_among_insertions_leak_at_maximum_wer():
    references = generate_transcripts(0)
    table = score_hypotheses(references, [f"{text} {'thank you ' * 20}" for text in references])
    assert table.protected.tolist() == [1, 1]
    assert table.leaks.tolist() == [False, True]


def test_five_percent_recovery_is_a_leak():
    references = generate_transcripts(0, word_count=20)
    assert score_hypotheses(references, [text.split()[0] for text in references]).leaks["content_words_recovered"]


def test_single_unprotected_recording_is_a_leak():
    references = generate_transcripts(0)
    recovery = score_hypotheses(references, [references[0], *[""] * 59]).loc["content_words_recovered"]
    assert (recovery.ci_low, recovery.in_the_clear, recovery.leaks) == (0, 1, True)


def test_shared_script_leaks_despite_chance_rate_of_one():
    script = ["The blue spot is on the key again"] * len(SPEAKER_IDS)
    recovery = score_hypotheses(script, script).loc["content_words_recovered"]
    assert (recovery.protected, recovery.chance, recovery.leaks) == (1, 1, True)


def test_words_are_recovered_from_stretched_speech_and_not_from_noise(shared_data, tmp_path, runner):
    def write_recordings(name, waveforms):
        paths = [tmp_path / f"{name}{index}.wav" for index in range(len(waveforms))]
        for path, waveform in zip(paths, waveforms, strict=True):
            write_wav(path, waveform)
        return [Recording(path, path.name, inspect_audio(path), speaker=path.stem) for path in paths]

    def measure_recovery(originals, released):
        table = run_content_attack(originals, released, recognisers=["openai/whisper-tiny"], runner=runner)
        return table[table.metric == "content_words_recovered"]

    noise = np.random.default_rng(0).normal(0, 0.05, 32_000).astype(np.float32)
    waveforms = [
        *(read_audio(shared_data / f"librispeech/1089/1089-134686-00{utterance_id}.flac") for utterance_id in (15, 31)),
        noise,
    ]
    originals = write_recordings("original", waveforms)
    stretched_recovery = measure_recovery(
        originals, write_recordings("slow", [change_tempo(waveform, 0.3) for waveform in waveforms])
    )
    assert stretched_recovery.n.tolist() == [2, 2]  # Words hallucinated on the noise are not a reference.
    assert stretched_recovery.protected.iloc[1] > 0.5
    assert stretched_recovery.leaks.iloc[1]
    transcribed_originals = [
        dataclasses.replace(recording, text="dusk thoughts xylophone zebra") for recording in originals[:1]
    ]
    noise_recovery = measure_recovery(transcribed_originals, originals[2:])
    assert noise_recovery.original.iloc[0] == pytest.approx(0.5)
    assert noise_recovery.protected.tolist() == [0, 0]
    assert not noise_recovery.leaks.any()


def test_numerals_in_hypotheses_recover_spelled_numbers():
    references = ["thirty seven five five five one two"] * len(SPEAKER_IDS)
    table = score_hypotheses(references, ["37, 55512."] * len(SPEAKER_IDS))
    assert table["protected"].to_dict() == {"wer": 0, "content_words_recovered": 1}
