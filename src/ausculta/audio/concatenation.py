"""Splits a concatenation of media files into its segments, and detects truncated segments.

FFmpeg reads only the first of several concatenated files, or decodes the others with the first one's header. For
several formats it also derives the duration from the file size, which masks truncation.
"""

import mmap
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Literal

import numpy as np

# Data sizes written by recorders that cannot seek back to the header.
_WAV_PLACEHOLDERS = (0, 0xFFFF_FFFF, 0xFFFF_FFDB, 0xFFFF_FFD3, 0x8000_0000, 0x7FFF_FFFF, 0x7FFF_FFDB, 0x7FFF_0000)
_SOX_PLACEHOLDERS = range(0x7FFF_EF00, 0x7FFF_F001)  # Rounded down to whole frames.
_SIZE_TOLERANCE_BYTES = 128  # Some writers include the header in the data size.
_MAX_CHUNK_COUNT = 100
_SEARCH_WINDOW_BYTES = 2**16
_MAX_OGG_PAGE_BYTES = 65_307
_MAX_MP3_TRAILER_BYTES = 4096

_PROGRAM_MAP_TABLE_ID = 2
_WAV_HEADER = re.compile(rb"(?:RIFF|RF64)....WAVE[ -~]{4}", re.DOTALL)
_MATROSKA_HEADER = re.compile(rb"\x1a\x45\xdf\xa3.{1,40}?\x42\x82.{1,8}?(webm|matroska)", re.DOTALL)
_OGG_FIRST_PAGE = b"OggS\0\x02" + bytes(8)
_FLAC_HEADER = re.compile(rb"fLaC[\0\x80]\0\0\x22")
_ID3_HEADER = re.compile(rb"ID3[\x02-\x04]\0.([\0-\x7f]{4})", re.DOTALL)
_MP3_SYNC = re.compile(rb"\xff[\xe2\xe3\xf2\xf3\xfa\xfb]")
_XING_FRAME = re.compile(_MP3_SYNC.pattern + rb".{4}\0{7,32}(?:Xing|Info)\0\0\0(.)", re.DOTALL)
_ASF_HEADER = bytes.fromhex("3026b2758e66cf11a6d900aa0062ce6c")
_ASF_FILE_PROPERTIES = bytes.fromhex("a1dcab8c47a9cf118ee400c00c205365")
_CHUNK_ID = re.compile(rb"[\w ]{4}")
_TRAILING_TAG = re.compile(rb"ID3[\x02-\x04]\0|TAG|APETAGEX|\0*\Z")


@dataclass(frozen=True)
class Segment:
    """The byte range `start` to `end` (exclusive) of one self-contained media file."""

    start: int
    end: int
    is_truncated: bool = False
    has_stale_size: bool = False
    """The WAV header declares less audio than the segment contains."""


def find_segments(path: Path) -> list[Segment]:
    """Return the segments of a non-empty file in order. An ordinary file has exactly one."""
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        segments = [_parse_segment(content, 0)]
        while segments[-1].end < len(content):
            segments.append(_parse_segment(content, segments[-1].end))
        return segments


def _parse_segment(content: mmap.mmap, start: int) -> Segment:
    header_offset = _skip_id3_tags(content, start)
    for pattern, parse in _PARSERS:
        if pattern.match(content, header_offset):
            end, is_truncated, has_stale_size = parse(content, header_offset)
            return Segment(start, end, is_truncated, has_stale_size)
    return Segment(start, len(content))


_Extent = tuple[int, bool, bool]
"""The `end`, `is_truncated` and `has_stale_size` of a segment."""


def _read_integer(content: mmap.mmap, offset: int, size: int, byte_order: Literal["big", "little"] = "big") -> int:
    return int.from_bytes(content[offset : offset + size], byte_order)


def _find_signature_offsets(content: mmap.mmap, signature: bytes, start: int, end: int) -> Iterator[int]:
    """Yield the offsets from `start` to `end` at which `signature`, of at least 3 bytes, begins.

    Every occurrence covers an aligned 16-bit word, and comparing words in NumPy is faster than `mmap.find`.
    """
    even_word, odd_word = (int.from_bytes(signature[index : index + 2], "little") for index in (0, 1))
    for window_start in range(start, min(end, len(content)), _SEARCH_WINDOW_BYTES):
        window_end = min(window_start + _SEARCH_WINDOW_BYTES, end)
        window = content[window_start : window_end + 2]
        words = np.frombuffer(window, "<u2", len(window) // 2)
        for index in np.flatnonzero((words == even_word) | (words == odd_word)).tolist():
            for offset in (window_start + 2 * index - 1, window_start + 2 * index):
                if window_start <= offset < window_end and content[offset : offset + len(signature)] == signature:
                    yield offset


def _find_header(content: mmap.mmap, signature: bytes, start: int, pattern: re.Pattern[bytes] | None = None) -> int:
    """Return the first offset from `start` that has `signature` and matches `pattern`, or the file size."""
    offsets = _find_signature_offsets(content, signature, start, len(content))
    return next((offset for offset in offsets if not pattern or pattern.match(content, offset)), len(content))


def _get_id3_end(content: mmap.mmap, offset: int) -> int:
    """Return the end of the ID3v2 tag at `offset`, or `offset` if there is none. Its size has 7 bits per byte."""
    tag = _ID3_HEADER.match(content, offset)
    return tag.end() + sum(byte << 7 * index for index, byte in enumerate(tag[1][::-1])) if tag else offset


def _skip_id3_tags(content: mmap.mmap, offset: int) -> int:
    while (end := _get_id3_end(content, offset)) > offset:
        offset = end
    return offset


def _parse_wav(content: mmap.mmap, start: int) -> _Extent:
    offset = start + 12
    for _ in range(_MAX_CHUNK_COUNT):
        size = _read_integer(content, offset + 4, 4, "little")
        if content[offset : offset + 4] == b"data":
            break
        offset += 8 + size + size % 2
    else:
        return len(content), False, False
    if content[start + 12 : start + 16] == b"ds64":  # RF64 stores a 64-bit data size in this chunk.
        size = _read_integer(content, start + 28, 8, "little")
    data_start, data_end = offset + 8, offset + 8 + size
    has_size = size not in _WAV_PLACEHOLDERS and size not in _SOX_PLACEHOLDERS
    if has_size:
        for padding in {size % 2, 0}:  # Some writers omit the pad byte after an odd size.
            chunks_end = _skip_riff_chunks(content, min(data_end + padding, len(content) + 1))
            if chunks_end == len(content) or _WAV_HEADER.match(content, chunks_end):
                return chunks_end, False, False
    end = _find_header(content, content[start : start + 4], data_start, _WAV_HEADER)
    if not has_size:
        return end, False, False
    if data_end + _SIZE_TOLERANCE_BYTES >= end:
        return end, data_end > end + _SIZE_TOLERANCE_BYTES, False
    riff_end = start + 8 + _read_integer(content, start + 4, 4, "little")
    has_metadata = any(
        _skip_riff_chunks(content, offset) > offset
        or _TRAILING_TAG.match(content, offset, end)
        or (riff_end > offset + 8 and _CHUNK_ID.match(content, offset))
        for offset in (data_end, data_end + size % 2)
    )
    return end, False, not has_metadata


def _skip_riff_chunks(content: mmap.mmap, offset: int) -> int:
    while _CHUNK_ID.match(content, offset) and not _WAV_HEADER.match(content, offset):
        size = _read_integer(content, offset + 4, 4, "little")
        if offset + 8 + size > len(content):
            break
        offset = min(offset + 8 + size + size % 2, len(content))
    return offset


def _get_ogg_page_end(content: mmap.mmap, offset: int) -> int:
    """A page header is 27 bytes. The last is the length of the table of segment sizes that follows it."""
    table_end = offset + 27 + _read_integer(content, offset + 26, 1)
    return table_end + sum(content[offset + 27 : table_end])


def _parse_ogg(content: mmap.mmap, start: int) -> _Extent:
    offset = start + 1
    if content[start : start + len(_OGG_FIRST_PAGE)] == _OGG_FIRST_PAGE:
        offset = start  # Multiplexed streams have one first page each, and those pages are consecutive.
        while content[offset : offset + len(_OGG_FIRST_PAGE)] == _OGG_FIRST_PAGE:
            offset = _get_ogg_page_end(content, offset)
    end = _find_header(content, _OGG_FIRST_PAGE, offset)
    last_page = content.rfind(b"OggS\0", max(end - _MAX_OGG_PAGE_BYTES, start), end)
    return end, last_page < 0 or _get_ogg_page_end(content, last_page) > end, False


def _get_ebml_element_end(content: mmap.mmap, offset: int) -> int | None:
    """Return the end of the element with a 4-byte ID at `offset`, or None if its size is marked as unknown."""
    width = 9 - _read_integer(content, offset + 4, 1).bit_length()
    mask = (1 << 7 * width) - 1
    size = _read_integer(content, offset + 4, width) & mask
    return None if size in (0, mask) else offset + 4 + width + size


def _parse_matroska(content: mmap.mmap, start: int) -> _Extent:
    body_offset = _get_ebml_element_end(content, start) or start
    has_body = content[body_offset : body_offset + 4] == b"\x18\x53\x80\x67"
    declared_end = (_get_ebml_element_end(content, body_offset) if has_body else None) or start + 1
    if declared_end == len(content) or _MATROSKA_HEADER.match(content, min(declared_end, len(content))):
        return declared_end, False, False
    end = _find_header(content, b"\x1a\x45\xdf\xa3", start + 1, _MATROSKA_HEADER)
    return end, declared_end > end, False


def _parse_mp4(content: mmap.mmap, start: int) -> _Extent:
    offset, box_types = start, set[bytes]()
    while offset + 8 <= len(content):
        size, box_type = _read_integer(content, offset, 4), content[offset + 4 : offset + 8]
        if box_type == b"ftyp" and {b"moov", b"mdat"} <= box_types:
            return offset, False, False
        size = _read_integer(content, offset + 8, 8) if size == 1 else size
        if size < 8:  # Size 0 extends to the end of the file.
            break
        offset += size
        if box_type == b"mdat" and offset > len(content) + _SIZE_TOLERANCE_BYTES:
            return len(content), True, False
        box_types.add(box_type)
    return len(content), False, False


def _parse_flac(content: mmap.mmap, start: int) -> _Extent:
    end = _find_header(content, b"fLaC", start + 1, _FLAC_HEADER)
    if end < len(content):  # An ID3 tag directly before the next header belongs to the next segment.
        tags = _find_signature_offsets(content, b"ID3", start, end)
        end = next((offset for offset in tags if _get_id3_end(content, offset) == end), end)
    return end, False, False


def _parse_mp3(content: mmap.mmap, start: int) -> _Extent:
    """A segment ends at the byte count in its Xing header, or else at the next ID3v2 tag or Xing header."""
    if (xing := _XING_FRAME.match(content, start)) and xing[1][0] & 3 == 3:
        declared_end = start + _read_integer(content, xing.end() + 4, 4)
        if abs(len(content) - declared_end) <= _SIZE_TOLERANCE_BYTES:
            return len(content), False, False
        if start < declared_end < len(content) - _MAX_MP3_TRAILER_BYTES and _MP3_SYNC.match(content, declared_end):
            return declared_end, False, False
    # Bounded windows keep the search linear in a file of many segments.
    for window_start, window_end in pairwise([*range(start + 64, len(content), _SEARCH_WINDOW_BYTES), len(content)]):
        offsets = [
            offset
            for offset in _find_signature_offsets(content, b"ID3", window_start, window_end)
            if _MP3_SYNC.match(content, _skip_id3_tags(content, offset))
        ]
        offsets += [
            frame.start()
            for signature in (b"Xing", b"Info")
            for offset in _find_signature_offsets(content, signature, window_start, window_end)
            if (frame := _XING_FRAME.search(content, offset - 38, offset + 8))
        ]
        if offsets:
            return min(offsets), False, False
    return len(content), False, False


def _parse_caf(content: mmap.mmap, start: int) -> _Extent:
    offset = start + 8
    for _ in range(_MAX_CHUNK_COUNT):
        chunk_type, size = content[offset : offset + 4], _read_integer(content, offset + 4, 8)
        if size >= 2**40:  # Size -1 extends to the end of the file.
            break
        offset += 12 + size
        if chunk_type == b"data":
            return _find_header(content, b"caff\0\x01\0\0desc", offset), offset > len(content), False
    return len(content), False, False


def _parse_aiff(content: mmap.mmap, start: int) -> _Extent:
    declared_end = start + 8 + _read_integer(content, start + 4, 4)
    return _find_header(content, b"FORM", declared_end, re.compile(rb"FORM....AIF[FC]", re.DOTALL)), False, False


def _parse_au(content: mmap.mmap, start: int) -> _Extent:
    size = _read_integer(content, start + 8, 4)
    declared_end = start + max(_read_integer(content, start + 4, 4), 1) + size
    is_truncated = size != 0xFFFF_FFFF and declared_end > len(content) + _SIZE_TOLERANCE_BYTES
    return _find_header(content, b".snd\0\0\0", declared_end), is_truncated, False


def _parse_asf(content: mmap.mmap, start: int) -> _Extent:
    offset = _find_header(content, _ASF_FILE_PROPERTIES, start)
    is_broadcast = _read_integer(content, offset + 88, 1) & 1  # The size field is then invalid.
    declared_end = start + (0 if is_broadcast else _read_integer(content, offset + 40, 8, "little"))
    end = _find_header(content, _ASF_HEADER, max(declared_end, start + 1))
    return end, declared_end > end + _SIZE_TOLERANCE_BYTES, False


def _parse_flv(content: mmap.mmap, start: int) -> _Extent:
    """Each tag has an 11-byte header that contains its data size, and is followed by its total size."""
    end = _find_header(content, b"FLV\x01", start + 1, re.compile(rb"FLV\x01.\0\0\0\x09\0{4}", re.DOTALL))
    tag_size = _read_integer(content, end - 4, 4)
    tag_offset = end - 4 - tag_size
    return end, tag_offset < start or _read_integer(content, tag_offset + 1, 3) + 11 != tag_size, False


def _parse_amr(content: mmap.mmap, start: int) -> _Extent:
    return _find_header(content, b"#!AMR", start + 1, re.compile(rb"#!AMR(-WB)?\n")), False, False


def _parse_transport_stream(content: mmap.mmap, start: int, prefix_bytes: int = 0) -> _Extent:
    """A segment ends at the program table (PID 0) that directly precedes a restart.

    At a restart the program clock steps backward, or a table changes without the new version number of an update.
    """
    packet_bytes = prefix_bytes + 188
    previous_clocks: dict[int, int] = {}
    previous_sections: dict[tuple[int, int], bytes] = {}
    table_offset = None
    for window_start in range(start, len(content), 1024 * packet_bytes):
        window = content[window_start : window_start + 1024 * packet_bytes]
        packets = np.frombuffer(window, np.uint8, len(window) - len(window) % packet_bytes).reshape(-1, packet_bytes)
        headers = packets[:, prefix_bytes : prefix_bytes + 6].T.astype(np.int32)
        pids = (headers[1] & 0x1F) << 8 | headers[2]
        has_clock = (headers[3] & 0x20 > 0) & (headers[4] >= 7) & (headers[5] & 0x10 > 0)
        # A table packet starts a unit, is not scrambled, and has a zero pointer, its table ID and the syntax bits.
        payload_offsets = prefix_bytes + np.minimum(4 + (headers[3] >> 5 & 1) * (headers[4] + 1), 185)
        pointers, table_ids, flags = (packets[np.arange(len(packets)), payload_offsets + step] for step in range(3))
        has_section = (headers[1] & 0x40 > 0) & (headers[3] & 0xD0 == 0x10) & (pointers == 0) & (flags & 0xFC == 0xB0)
        has_section &= (pids == 0) | (table_ids == _PROGRAM_MAP_TABLE_ID)
        for index in np.flatnonzero((headers[0] == 0x47) & (has_clock | has_section | (pids == 0))).tolist():
            offset, pid = window_start + index * packet_bytes, int(pids[index])
            if not pid:
                table_offset = offset
            if has_section[index]:
                section = packets[index, payload_offsets[index] + 1 :].tobytes()
                if _update_section(previous_sections, pid, section) and table_offset and table_offset > start:
                    return table_offset, False, False
            if not pid or not has_clock[index]:
                continue
            clock = _read_integer(content, offset + prefix_bytes + 6, 4)  # The upper 32 of its 33 bits.
            if table_offset and 0 < previous_clocks.get(pid, 0) - clock < 2**31:  # A larger step is a wraparound.
                return table_offset, False, False
            previous_clocks[pid], table_offset = clock, None
    return len(content), False, False


def _update_section(previous_sections: dict[tuple[int, int], bytes], pid: int, payload: bytes) -> bool:
    """Store the table section in `payload`, and return whether it changed with the same version and section number."""
    section = payload[: 3 + (int.from_bytes(payload[1:3]) & 0xFFF)]
    key = pid, int.from_bytes(section[3:5]) if pid else 0  # Several programs can share the PID of their map.
    previous_section = previous_sections.get(key, section)
    previous_sections[key] = section
    return section != previous_section and section[5:7] == previous_section[5:7]


# MPEG-PS and ADTS need no parser: they have no file header, and FFmpeg reads through a restart.
_PARSERS: tuple[tuple[re.Pattern[bytes], Callable[[mmap.mmap, int], _Extent]], ...] = (
    (_WAV_HEADER, _parse_wav),
    (_FLAC_HEADER, _parse_flac),
    (_MP3_SYNC, _parse_mp3),
    (_MATROSKA_HEADER, _parse_matroska),
    (re.compile(rb"OggS"), _parse_ogg),
    (re.compile(rb"....ftyp", re.DOTALL), _parse_mp4),
    (re.compile(rb"caff"), _parse_caf),
    (re.compile(rb"FORM"), _parse_aiff),
    (re.compile(rb"\.snd"), _parse_au),
    (re.compile(re.escape(_ASF_HEADER)), _parse_asf),
    (re.compile(rb"FLV\x01"), _parse_flv),
    (re.compile(rb"#!AMR"), _parse_amr),
    (re.compile(rb"(?:G.{187}){3}", re.DOTALL), _parse_transport_stream),
    (re.compile(rb"(?:.{4}G.{187}){3}", re.DOTALL), partial(_parse_transport_stream, prefix_bytes=4)),
)
