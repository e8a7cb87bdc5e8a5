"""Markup inside free text: `Name:` prefixes, and bracketed pauses and events."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from ausculta.corpus.speaker_names import is_capitalised_name, is_speaker_code

_BRACKETED = re.compile(r"\(\([^()]*\)\)|\([^()]*\)|\[[^\[\]]*\]|<[^<>]*>|\{[^{}]*\}")
_PAUSE = re.compile(r"\.{1,3}|\d+[.,]\d+|\d+([.,]\d+)? ?(s|secs?|seconds?|mins?|minutes?)", re.IGNORECASE)
_TIMESTAMP = re.compile(r"\d+:\d\d[\d:.,]*( ?-+>? ?\d+:\d\d[\d:.,]*)?")
_EVENT = re.compile(
    r"\b(laugh\w*|chuckl\w*|cough\w*|sigh(s|ing)?|sniff\w*|sneez\w*|yawn\w*|breath\w*|(in|ex)hales?|throat|tuts|"
    r"pause|silence|noise|music|applause|buzzer|beeps?|inaudible|unintelligible|unclear|crosstalk|unk|blank_audio|"
    r"bracketed)\b",
    re.IGNORECASE,
)
_MAX_EVENT_WORD_COUNT = 4
# A colon between digits is a time of day, and one before a slash is part of a URL.
_PREFIX = re.compile(
    r"(?:>> ?|- )?(?:\[([^\[\]]{1,60})\] ?:|((?:\+\d|[^\W_])[^:：?!\n]{0,59})[:：](?!(?<=\d:)\d|/))\s*"  # noqa: RUF001
)
_BRACKETED_PREFIX = re.compile(r"[\[(]{1,2}([^\[\]()]{1,20})[\])]{1,2}\s*")
_MIN_PREFIXED_FRACTION = 0.8


def has_event_codes(text: str) -> bool:
    """Return whether `text` has a bracketed pause or event, such as `(3 seconds)` or `[laughs]`."""
    return any(map(_is_event_code, _BRACKETED.findall(text)))


def remove_event_codes(text: str, *, all_brackets: bool = False) -> str:
    """Return `text` on one line without bracketed pauses and events; with `all_brackets`, without any bracketed note.

    >>> remove_event_codes("the boy (3 seconds) falls (laughs).")
    'the boy falls.'
    """

    def replace_code(match: re.Match[str]) -> str:
        previous_char, next_char = text[match.start() - 1 : match.start()], text[match.end() : match.end() + 1]
        if _is_event_code(match[0]):
            return "\0"
        # Brackets attached to a word mark its omitted letters, as in "fallin(g)".
        return (
            (match[0][1:-1] if previous_char.isalpha() or next_char.isalpha() else "\0") if all_brackets else match[0]
        )

    marked_text = " ".join(_BRACKETED.sub(replace_code, text).split())
    # Punctuation after a code would otherwise be counted as a word.
    marked_text = re.sub(r" ?\0(?=[.,;?!])", "", marked_text)
    return unicodedata.normalize("NFC", " ".join(marked_text.replace("\0", " ").split()).lstrip(".,;?! "))


def _is_event_code(bracketed_text: str) -> bool:
    content = bracketed_text.strip("()[]<>{} ")
    is_event = len(content.split()) <= _MAX_EVENT_WORD_COUNT and _EVENT.search(content)
    return bool(is_event or _PAUSE.fullmatch(content) or _TIMESTAMP.fullmatch(content))


def split_speaker_prefixes(lines: Sequence[str]) -> list[tuple[str | None, str]]:
    """Return `(speaker, text)` for each of one file's lines or cues; speaker is None where the line has no name.

    Speech contains colons too, so a prefix other than a speaker code is a name only if the file uses names throughout.

    >>> split_speaker_prefixes(["Ann Lee: go on", "PAR: well", "and I said: stop"])
    [('Ann Lee', 'go on'), ('PAR', 'well'), (None, 'and I said: stop')]
    """
    candidates = [_match_prefix(line) for line in lines]
    counts = Counter(prefix for prefix, _ in candidates if prefix)
    has_several_prefixes = counts.total() > 1
    is_mostly_prefixed = has_several_prefixes and counts.total() >= _MIN_PREFIXED_FRACTION * len(lines)
    starts_with_name = has_several_prefixes and is_capitalised_name(candidates[0][0])

    def is_name(prefix: str) -> bool:
        is_repeated, has_several_words = counts[prefix] > 1, " " in prefix
        if is_capitalised_name(prefix):
            return is_mostly_prefixed or (starts_with_name and (is_repeated or has_several_words))
        return is_mostly_prefixed and (is_repeated or not has_several_words)

    names = {prefix for prefix in counts if is_speaker_code(prefix) or is_name(prefix)}
    if starts_with_name and len(names) == 1:
        # The second speaker of an interview may have one long turn, and so be named only once.
        names.update(filter(is_capitalised_name, counts))
    return [
        (prefix, text) if prefix in names else (None, line)
        for line, (prefix, text) in zip(lines, candidates, strict=True)
    ]


def _match_prefix(line: str) -> tuple[str, str]:
    if match := _PREFIX.match(line):
        return " ".join((match[1] or match[2]).split()), line[match.end() :]
    if (match := _BRACKETED_PREFIX.match(line)) and is_speaker_code(match[1]):
        return match[1], line[match.end() :]
    return "", line
