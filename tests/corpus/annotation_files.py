"""Writers of each annotation format. A turn is `(speaker, start_seconds, end_seconds, text)`."""

import json
from xml.sax.saxutils import escape

from ausculta.corpus.load import load_corpus
from tests.corpus.trees import create_audio_files, write_text_file


def load_recording(directory, participant_option=None, **cells):
    """Return the only recording, and the notes, of a manifest with a 2 s recording and `cells`."""
    create_audio_files(directory, "a.wav")
    quoted_cells = "".join(f',"{cell}"' for cell in cells.values())
    manifest = write_text_file(directory, "manifest.csv", f"{','.join(['path', *cells])}\na.wav{quoted_cells}\n")
    corpus = load_corpus(manifest, participant=participant_option)
    return corpus.recordings[0], " ".join(corpus.notes)


def format_textgrid(tiers):
    """`tiers` maps a name to `(start_seconds, end_seconds, label)` intervals; gaps become empty intervals."""
    lines = ['File type = "ooTextFile"', 'Object class = "TextGrid"', "", "xmin = 0", "xmax = 100", "tiers? <exists>"]
    lines += [f"size = {len(tiers)}", "item []:"]
    for number, (name, labelled_intervals) in enumerate(tiers.items(), start=1):
        intervals, previous_end = [], 0
        for start, end, label in [*labelled_intervals, (100, 100, "")]:
            intervals += [row for row in [(previous_end, start, ""), (start, end, label)] if row[0] < row[1]]
            previous_end = end
        lines += [f"item [{number}]:", 'class = "IntervalTier"', f'name = "{name}"', "xmin = 0", "xmax = 100"]
        lines.append(f"intervals: size = {len(intervals)}")
        for index, (start, end, label) in enumerate(intervals, start=1):
            lines += [f"intervals [{index}]:", f"xmin = {start}", f"xmax = {end}", f'text = "{label}"']
    return "\n".join(lines) + "\n"


def format_elan(tiers, attributes=None, header="", extra_tiers=""):
    """`tiers` is as for `format_textgrid`; `attributes` maps a tier name to further XML attributes."""
    slots, body = [], []
    for name, intervals in tiers.items():
        body.append(f'<TIER LINGUISTIC_TYPE_REF="default-lt" TIER_ID="{name}" {(attributes or {}).get(name, "")}>')
        for start, end, label in intervals:
            slots += [round(start * 1000), round(end * 1000)]
            body.append(
                f'<ANNOTATION><ALIGNABLE_ANNOTATION ANNOTATION_ID="a{len(slots) // 2}" '
                f'TIME_SLOT_REF1="ts{len(slots) - 1}" TIME_SLOT_REF2="ts{len(slots)}">'
                f"<ANNOTATION_VALUE>{escape(label)}</ANNOTATION_VALUE></ALIGNABLE_ANNOTATION></ANNOTATION>"
            )
        body.append("</TIER>")
    time_order = "\n".join(
        f'<TIME_SLOT TIME_SLOT_ID="ts{number}" TIME_VALUE="{milliseconds}"/>'
        for number, milliseconds in enumerate(slots, start=1)
    )
    lines = ['<?xml version="1.0" encoding="UTF-8"?>', '<ANNOTATION_DOCUMENT AUTHOR="" FORMAT="3.0" VERSION="3.0">']
    lines += [f'<HEADER TIME_UNITS="milliseconds">{header}</HEADER>', f"<TIME_ORDER>{time_order}</TIME_ORDER>"]
    return "\n".join([*lines, *body, extra_tiers, "</ANNOTATION_DOCUMENT>\n"])


def group_by_speaker(turns):
    """Return `(start_seconds, end_seconds, text)` intervals by speaker."""
    return {speaker: [turn[1:] for turn in turns if turn[0] == speaker] for speaker, *_ in turns}


def format_subtitles(turns, template="{speaker}: {text}", *, is_srt=False):
    """Return WebVTT or SRT text with one cue per turn, formatted by `template`."""

    def format_time(seconds):
        return f"00:{int(seconds // 60):02}:{seconds % 60:06.3f}".replace(".", "," if is_srt else ".")

    return ("" if is_srt else "WEBVTT\n\n") + "".join(
        f"{number}\n{format_time(start)} --> {format_time(end)}\n{template.format(speaker=speaker, text=text)}\n\n"
        for number, (speaker, start, end, text) in enumerate(turns, start=1)
    )


def format_chat(turns, participants="PAR Participant, INV Investigator"):
    """Return a CHAT transcript with one time bullet per turn."""
    lines = (
        f"*{name}:\t{text} . \x15{round(start * 1000)}_{round(end * 1000)}\x15\n" for name, start, end, text in turns
    )
    return f"@UTF8\n@Begin\n@Participants:\t{participants}\n{''.join(lines)}@End\n"


def format_whisper(turns):
    """Return WhisperX JSON with one segment per turn."""
    segments = [{"start": start, "end": end, "text": f" {text}", "speaker": name} for name, start, end, text in turns]
    return json.dumps({"segments": segments}, indent=1)


def format_table(turns):
    """Return a segmentation CSV with times in milliseconds."""
    return "speaker,begin,end,text\n" + "".join(
        f"{name},{round(start * 1000)},{round(end * 1000)},{text}\n" for name, start, end, text in turns
    )


WRITERS = {
    "t.cha": format_chat,
    "t.TextGrid": lambda turns: format_textgrid(group_by_speaker(turns)),
    "t.eaf": lambda turns: format_elan(group_by_speaker(turns)),
    "audacity.txt": lambda turns: "".join(f"{start:f}\t{end:f}\t{name}: {text}\n" for name, start, end, text in turns),
    "zoom.vtt": format_subtitles,
    "teams.vtt": lambda turns: format_subtitles(turns, "<v {speaker}>{text}</v>"),
    "whisperx.srt": lambda turns: format_subtitles(turns, "[{speaker}]: {text}", is_srt=True),
    "t.json": format_whisper,
    "t.csv": format_table,
}
