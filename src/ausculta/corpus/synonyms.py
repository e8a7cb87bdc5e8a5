"""Maps the usual synonyms in a manifest's header to the canonical column names.

A synonym stays in the table alongside its canonical column, so parameters such as `keep=` accept either name.
"""

import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from more_itertools import map_reduce

from ausculta.core.errors import InputError
from ausculta.corpus.annotate import is_transcript_path
from ausculta.corpus.markers import is_missing_number
from ausculta.corpus.table import Row, Table
from ausculta.corpus.text import normalise_name

SPLIT_SPELLINGS = {
    **dict.fromkeys(("train", "training", "train set", "training set"), "train"),
    **dict.fromkeys(("test", "testing", "test set", "holdout", "held out", "held-out"), "test"),
    **{name: name for name in ("dev", "devel", "development", "val", "valid", "validation", "eval", "evaluation")},
}

# Patterns match a header without its spaces and punctuation.
_ID_SUFFIX = "(id|code|no|nr|num|number)"
_SYNONYM_PATTERNS = {
    "path": "(audio|wav|recording)?(file|filename|filepath|path)|audio|wav",
    "speaker": f"(speaker|spk|spkr|subject|subj|patient|participant|person|client){_ID_SUFFIX}"
    "|speaker|speakername|spk|spkr|ptid|usubjid",
    "label": "labels?|diagnosis|dx|class|classlabel|(diagnosis|diagnostic|dx)(group|label)",
    "split": "(data|dataset)?(split|partition)|traintest(split)?|trainortest",
    "visit": f"(visit|session){_ID_SUFFIX}?|timepoint",
    "mmse": "(total)?mmse(total)?(score)?",
    "moca": "(total)?moca(total)?(score)?",
    "sex": "sex|gender",
    "age": "age(in)?(years|yrs|y)?|ageat(visit|recording)",
    "education": "(education|educ|edu)(in)?(years|yrs)?|years(of)?education",
    "site": f"(study|recording)?(site|centre|center|clinic|hospital)({_ID_SUFFIX}|name)?",
    "device": "(recording)?device|recorder|microphone|mic",
    "language": "language|lang|languagecode",
}
_AMBIGUOUS_SPEAKER_HEADERS = frozenset({"subject", "subj", "patient", "person", "participant", "sid", "pid"})
_AMBIGUOUS_SPLIT_HEADERS = frozenset({"set", "subset"})
_AMBIGUOUS_LABEL_HEADERS = frozenset({"group", "condition", "status", "category", "target"})
_SPLIT_FLAG = re.compile("(is)?(?:(?P<test>test|holdout|heldout)|train|training)(set)?")
_BOOLEANS = dict.fromkeys(("1", "true", "yes", "y"), True) | dict.fromkeys(("0", "false", "no", "n"), False)
_ROLE_NAMES = frozenset({"par", "pat", "patient", "participant", "subject", "control", "case", "caregiver"})
# A wrong choice in these columns changes who is trained on or withdrawn, so a conflict is an error.
_CRITICAL_COLUMNS = ("path", "label", "speaker", "split")


def get_canonical_column(header: str) -> str:
    """Return the canonical name of the column `header`, or `header` if its name alone does not identify one.

    >>> [get_canonical_column(header) for header in ("Patient ID", "centre", "subject")]
    ['speaker', 'site', 'subject']
    """
    key = _strip_punctuation(header)
    return next((name for name, pattern in _SYNONYM_PATTERNS.items() if re.fullmatch(pattern, key)), header)


def find_alias_columns(rows: Sequence[Mapping[str, str]]) -> dict[str, str]:
    """Return the canonical name of each column that is a synonym of it and equals it wherever it is filled."""
    aliases = {}
    for column in sorted({column for cells in rows for column in cells} - _SYNONYM_PATTERNS.keys()):
        canonical = get_canonical_column(column)
        if canonical == column:
            canonical = "speaker" if _strip_punctuation(column) in _AMBIGUOUS_SPEAKER_HEADERS else "split"
        if all(
            normalise_cell(canonical, cells[column]) == normalise_cell(canonical, cells.get(canonical, ""))
            for cells in rows
            if column in cells
        ):
            aliases[column] = canonical
    return aliases


def resolve_synonyms(table: Table) -> tuple[Table, list[str]]:
    """Return `table` with each absent or empty canonical column copied from its synonyms, and notes on each decision.

    Raises:
        InputError: If two synonyms of `path`, `label`, `speaker` or `split` disagree, or the only candidate for
            `speaker` has values that do not look like speaker ids.
    """
    notes: list[str] = []
    for canonical in _SYNONYM_PATTERNS:
        if canonical == "moca" or any(canonical in row.cells for row in table.rows):
            continue
        sources = {
            column: table.get_cells(column) for column in table.columns if get_canonical_column(column) == canonical
        }
        sources = {column: cells for column, cells in sources.items() if any(cells)}
        if canonical == "speaker":
            sources |= _find_speaker_columns(table, notes, has_synonym=bool(sources))
        elif canonical == "split":
            sources |= _find_split_columns(table, notes, excluded_columns=sources)
        elif canonical == "label" and not sources:
            notes += [
                f"`{column}` is not read as `label`, because its name is ambiguous. Rename it if it is the class."
                for column in table.columns
                if column in _AMBIGUOUS_LABEL_HEADERS
            ]
        if sources:
            table = _add_canonical_column(table, canonical, sources, notes)
    return table, notes


def _add_canonical_column(table: Table, canonical: str, sources: Mapping[str, list[str]], notes: list[str]) -> Table:
    source_names = " and ".join(f"`{column}`" for column in sources)
    rows = []
    for row, *cells in zip(table.rows, *sources.values(), strict=True):
        values = [cell for cell in cells if not is_missing_number(cell)]
        if len({normalise_cell(canonical, cell) for cell in values}) > 1:
            conflict = (
                f"The columns {source_names} could each be `{canonical}`, but they disagree (first: {row.location}). "
                f"Rename the correct one to `{canonical}`."
            )
            if canonical in _CRITICAL_COLUMNS:
                raise InputError(conflict)
            notes.append(conflict)
            return table
        value = next(filter(None, [*values, *cells]), None)
        rows.append(Row(row.location, row.cells | ({canonical: value} if value else {})))
    notes.append(f"`{canonical}` is read from {source_names}.")
    return replace(table, columns=tuple(dict.fromkeys([*table.columns, canonical])), rows=tuple(rows))


def _find_speaker_columns(table: Table, notes: list[str], *, has_synonym: bool) -> dict[str, list[str]]:
    """Return the cells of each ambiguously named column whose values can be speaker ids."""
    sources, error_messages = {}, []
    has_turns = any(
        "turns" in row.cells or any(is_transcript_path(row.cells.get(name, "")) for name in ("text", "transcript"))
        for row in table.rows
    )
    for column in table.columns:
        if _strip_punctuation(column) not in _AMBIGUOUS_SPEAKER_HEADERS or not any(cells := table.get_cells(column)):
            continue
        reason = _explain_non_speaker_values(cells, table.get_cells("label"))
        if column == "participant" and (has_turns or reason or has_synonym):
            if not has_synonym:
                notes.append(
                    "`participant` is read as the participant's name in the segmentation file, not as `speaker`. "
                    "If it is the speaker id, copy it to a `speaker` column."
                )
        elif reason:
            error_messages.append(
                f"The column `{column}` could be `speaker`, but {reason}. Rename it to `speaker` if it identifies "
                "the speaker, and otherwise to another name."
            )
        else:
            sources[column] = cells
    if error_messages and not (sources or has_synonym):
        raise InputError(error_messages[0])
    return sources


def _explain_non_speaker_values(cells: Sequence[str], labels: Sequence[str]) -> str | None:
    """Return why `cells` do not look like speaker ids, or None if they do."""
    pairs = [(cell, label) for cell, label in zip(cells, labels, strict=True) if not is_missing_number(cell)]
    labels_by_value = map_reduce(pairs, lambda pair: normalise_name(pair[0]), lambda pair: normalise_name(pair[1]), set)
    if not labels_by_value:
        return None
    if all(value in _BOOLEANS for value in labels_by_value) and labels_by_value.keys() != {"1"}:
        return "its values are boolean"
    if all(value in _ROLE_NAMES or re.fullmatch(r"speaker_\d\d", value) for value in labels_by_value):
        return "its values are roles or diarisation labels"
    if 2 * sum(len(value_labels - {""}) > 1 for value_labels in labels_by_value.values()) > len(labels_by_value):
        return "most of its values occur with several labels, as a topic or task would"
    has_digits = any(re.search(r"\d", value) for value in labels_by_value)
    if not has_digits and (len(labels_by_value) == 1 < len(cells) or any(" " in value for value in labels_by_value)):
        return "its values are words, which could be a topic or task"
    return None


def _find_split_columns(table: Table, notes: list[str], *, excluded_columns: Collection[str]) -> dict[str, list[str]]:
    """Return the cells of each other column whose values are split names or a flag such as `is_test`."""
    sources = {}
    for column in table.columns:
        if column in excluded_columns or get_canonical_column(column) != column or column in _SYNONYM_PATTERNS:
            continue
        cells = table.get_cells(column)
        values = {normalise_name(cell) for cell in set(cells) if not is_missing_number(cell)}
        splits = {SPLIT_SPELLINGS.get(value) for value in values}
        is_ambiguous_header = _strip_punctuation(column) in _AMBIGUOUS_SPLIT_HEADERS
        flag = _SPLIT_FLAG.fullmatch(_strip_punctuation(column))
        if flag and values and values <= _BOOLEANS.keys():
            split_by_value = {value: "test" if _BOOLEANS[value] == bool(flag["test"]) else "train" for value in values}
            sources[column] = [split_by_value.get(normalise_name(cell), "") for cell in cells]
        elif splits - {None} if is_ambiguous_header else splits >= {"train", "test"} and None not in splits:
            sources[column] = cells
        elif is_ambiguous_header and values and not excluded_columns:
            notes.append(
                f"`{column}` is not read as `split`, because its values are not train and test. "
                "Every recording is in the train split unless the manifest has a `split` column."
            )
    return sources


def normalise_cell(canonical: str, cell: str) -> str:
    """Return the normalised `cell`, with a standard spelling if the `canonical` column is `split`."""
    normalised_cell = normalise_name(cell)
    return SPLIT_SPELLINGS.get(normalised_cell, normalised_cell) if canonical == "split" else normalised_cell


def _strip_punctuation(header: str) -> str:
    return re.sub(r"[\W_]+", "", normalise_name(header))
