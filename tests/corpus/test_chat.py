import pytest

from ausculta.corpus.annotation import join_text
from ausculta.corpus.formats.chat import read_chat, read_chat_demographics
from tests.corpus.trees import SENTINEL_WORD, format_pitt_transcript, write_text_file

pytestmark = pytest.mark.filterwarnings("error")


def test_old_fillers_and_a_mor_mismatch_are_read_without_output(tmp_path, capfd, caplog):
    assert (
        join_text(read_chat(write_text_file(tmp_path, "a.cha", format_pitt_transcript())))
        == f"go on uh a {SENTINEL_WORD}"
    )
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")


def test_demographics_come_from_the_id_header(tmp_path):
    demographics = read_chat_demographics(
        write_text_file(tmp_path, "a.cha", format_pitt_transcript("ProbableAD", "18"))
    )
    assert demographics["PAR"] == {"age": "71", "sex": "female", "group": "ProbableAD", "education": "18"}


@pytest.mark.parametrize(
    ("main_tier", "expected"),
    [
        ("&{l=laughs the boy &}l=laughs &{n=bang falls$v &}n=bang .", "the boy falls"),
        ("(be)cause he's fallin(g) off (th)e_stool .", "because he's falling off the stool"),
        ("gumma@c perro@s:spa$n b@l ↫b-b↫boy .", "gumma perro b boy"),
        ("no [x 3] <a jar> [!] [x 2] .", "no no no a jar a jar"),
        ("<so &=sighs> [/] so (1:02.5) +/.", "so so"),
        ("+< [- spa] ⌈2sí⌉2 ξsoftξ ξέρω “isn\N{RIGHT SINGLE QUOTATION MARK}t” .", "sí soft ξέρω isn't"),
        ("0 [=! nods] 0det www yyy .", ""),
    ],
)
def test_codes_are_removed_and_words_keep_their_letters(tmp_path, main_tier, expected):
    assert (
        join_text(read_chat(write_text_file(tmp_path, "a.cha", f"@UTF8\n@Begin\n*PAR:\t{main_tier}\n@End\n")))
        == expected
    )


def test_each_bullet_times_the_words_before_it(tmp_path):
    lines = (
        "*PAR:\t&-um the &+b boy <is is> [//] (..) xxx &=coughs \x15100_200\x15\n"
        "\tgoed [: went] [* m] cookie_jar 0is &*INV:mhm wa:ter नमस्ते +... [+ exc] \x15300_400\x15\n"
        '%wor:\tum \x15900_950\x15\n*INV:\tok . \x15%snd:"a"_500_600\x15\n'
    )
    segments = read_chat(write_text_file(tmp_path, "a.cha", f"@UTF8\n@Begin\n{lines}@End\n".replace("\n", "\r\n")))
    assert [(segment.speaker, segment.start_seconds, segment.end_seconds, segment.text) for segment in segments] == [
        ("PAR", 0.1, 0.2, "um the b boy is is"),
        ("PAR", 0.3, 0.4, "goed cookie jar"),
        ("INV", None, None, "mhm"),
        ("PAR", 0.3, 0.4, "water नमस्ते"),
        ("INV", 0.5, 0.6, "ok"),
    ]


def test_talkbank_test_files_contain_no_codes(shared_data, capfd, caplog):
    texts = [join_text(read_chat(path)) for path in (shared_data / "chat").glob("*.cha")]
    assert len(texts) == 171
    assert sum(map(bool, texts)) > 160
    assert not set("".join(texts)) & set("&[]<>@$=()ξ\x15")
    assert (*capfd.readouterr(), caplog.text) == ("", "", "")
