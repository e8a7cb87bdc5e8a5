"""Positions the packets of an audio track by their timestamps. Inspection and decoding share this one timeline."""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice
from operator import attrgetter
from pathlib import Path
from typing import TypeAlias

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Discard

from ausculta.audio.container import MAX_SECONDS, check_duration_limit, check_track_complete
from ausculta.audio.packets import AudioPacket, get_trimmed_seconds, select_duration_function
from ausculta.core.errors import InputError

TimelineItem: TypeAlias = "AudioPacket | float"

MAX_GAP_SECONDS = 3600
GAP_TOLERANCE_SECONDS = 0.05
"""Shorter gaps accumulate until their sum exceeds this."""

_START_TOLERANCE_SECONDS = 0.1  # Encoder delays offset audio from video by up to this much in ordinary files.
_RESTART_SECONDS = 0.5
_LOOKAHEAD_PACKET_COUNT = 50
_MAX_OGG_PAGE_SECONDS = 2
_MIN_OGG_OFFSET_SECONDS = 10
# In other formats FFmpeg computes timestamps by counting samples.
_TIMESTAMPED_FORMATS = frozenset({"matroska", "ogg", "mov", "mpegts", "mpeg", "flv", "asf", "avi"})


class TrackTimeline:
    """One pass over the packets of a track. All times are in seconds from the start of the container.

    Iteration yields the non-empty packets, and a float wherever silence precedes the next packet or ends the track:
    the time at which that silence ends. It raises `InputError` if the track is truncated or exceeds a limit.

    Attributes:
        end_seconds: The end of the track, set when iteration finishes.
        first_pts: The timestamp of the first packet, set when iteration starts.
    """

    def __init__(self, path: Path, container: InputContainer, track: AudioStream, *, is_only_track: bool) -> None:
        self._path, self._container, self._track = path, container, track
        self._format_name = container.format.name.partition(",")[0]
        self._tick_seconds = float(track.time_base or 0)
        self._start_tolerance = _START_TOLERANCE_SECONDS if is_only_track else 0.001
        codec_name = track.codec_context.name
        # Equal `Packet.duration` implies equal audio duration, except in PCM (by size) and ADTS (by frame header).
        self._can_reuse_seconds = not codec_name.startswith("pcm") and self._format_name not in ("aac", "mpegts")
        self.end_seconds = 0.0
        self.first_pts: int | None = None

    def __iter__(self) -> Iterator[TimelineItem]:
        if self._format_name == "mov":  # The demuxer then seeks past the other streams instead of reading them.
            for stream in self._container.streams:
                stream.discard = Discard.default if stream.index == self._track.index else Discard.all
        packets: Iterator[AudioPacket] = filter(attrgetter("size"), self._container.demux(self._track))
        first_packets = list(islice(packets, 9))
        if not first_packets:
            return iter(())
        self.first_pts = first_packets[0].pts
        get_seconds, is_exact = select_duration_function(self._container.format.name, self._track, first_packets)
        priming_seconds = get_trimmed_seconds(first_packets[0], self._track)[0]
        packets = chain(first_packets, packets)
        if self._format_name in _TIMESTAMPED_FORMATS:
            return self._follow_timestamps(packets, get_seconds, is_exact, priming_seconds)
        return self._sum_durations(packets, get_seconds, priming_seconds)

    def _sum_durations(
        self, packets: Iterator[AudioPacket], get_seconds: Callable[[AudioPacket], float], priming_seconds: float
    ) -> Iterator[AudioPacket]:
        position, seconds, cached_ticks, can_reuse_seconds = -priming_seconds, 0.0, None, self._can_reuse_seconds
        for packet in packets:
            yield packet
            if not (can_reuse_seconds and cached_ticks and packet.duration == cached_ticks):
                seconds, cached_ticks = get_seconds(packet), packet.duration
            position += seconds
            if position > MAX_SECONDS:
                check_duration_limit(self._path, position)
        self.end_seconds = position - self._get_padding_seconds(packet, seconds)
        check_track_complete(self._path, self._container, self._track, self.end_seconds)

    def _follow_timestamps(
        self,
        packets: Iterator[AudioPacket],
        get_seconds: Callable[[AudioPacket], float],
        is_exact: bool,
        priming_seconds: float,
    ) -> Iterator[TimelineItem]:
        tick_seconds, has_edit_list = self._tick_seconds, self._format_name == "mov"
        first_packet = next(packets)
        first_timestamp = (first_packet.pts or 0) * tick_seconds
        # `start_time` is the container's for a track that starts after FFmpeg's probe.
        start_timestamp = max(first_timestamp + priming_seconds, (self._track.start_time or 0) * tick_seconds)
        container_start = self._get_container_start()
        start_seconds = 0.0 if container_start is None else start_timestamp - container_start / av.time_base
        if start_seconds > self._start_tolerance:
            yield self._check_gap(0, start_seconds)
        else:
            start_seconds = 0.0
        origin = start_timestamp - start_seconds  # The timestamp of position 0. It changes at a restart.
        position, seconds = first_timestamp - origin, get_seconds(first_packet)
        tolerance = GAP_TOLERANCE_SECONDS
        if self._format_name == "asf" and not is_exact:  # FFmpeg estimates WMA durations from the mean bit rate.
            tolerance = max(tolerance, 4 * seconds)

        lookahead = deque([first_packet])
        last_packet, cached_ticks, can_reuse_seconds = first_packet, None, self._can_reuse_seconds
        while (packet := lookahead.popleft() if lookahead else next(packets, None)) is not None:
            if has_edit_list and packet.is_discard:
                if last_packet is first_packet:  # Before the first edit, `position` is still negative.
                    position = min(position + get_seconds(packet), start_seconds)
                yield packet
                continue
            if (pts := packet.pts) is not None:
                drift = pts * tick_seconds - origin - position
                if -tolerance <= drift <= tolerance or not seconds:
                    if not is_exact:
                        position += drift
                else:
                    lookahead.extend(islice(packets, _LOOKAHEAD_PACKET_COUNT - len(lookahead)))
                    drift = self._find_persistent_drift(
                        drift, origin + position + get_seconds(packet), lookahead, get_seconds
                    )
                    if drift > tolerance and not self._is_false_gap(pts, position, drift):
                        position = self._check_gap(position, position + drift)
                        yield position
                    elif abs(drift) > tolerance:  # A restart or an overlap: no audio is dropped.
                        origin += drift
            yield packet
            last_packet = packet
            if not (can_reuse_seconds and cached_ticks and packet.duration == cached_ticks):
                seconds, cached_ticks = get_seconds(packet), packet.duration
            position += seconds
            if position > MAX_SECONDS:
                check_duration_limit(self._path, position)

        position -= self._get_padding_seconds(last_packet, seconds)
        if (end_seconds := self._get_end_timestamp(last_packet, priming_seconds) - origin) > position + tolerance:
            position = self._check_gap(position, end_seconds)
            yield position
        self.end_seconds = position
        # A track that starts after the probe has no `start_time`, so its declared duration includes the offset.
        has_start_time = abs((self._track.start_time or 0) * tick_seconds - start_timestamp) < _RESTART_SECONDS
        check_track_complete(self._path, self._container, self._track, position - start_seconds * has_start_time)

    def _get_container_start(self) -> int | None:
        """Return the timestamp of position 0 in `av.time_base` units, or None if the container has none."""
        start_time = self._container.start_time
        # An MP4 movie starts at 0 and delays a track with an empty edit. Fragments, which have no frame count, and
        # offsets above the gap limit continue the clock of a longer stream.
        has_empty_edit = (
            self._format_name == "mov"
            and self._track.frames > 0
            and _START_TOLERANCE_SECONDS < (start_time or 0) / av.time_base <= MAX_GAP_SECONDS
        )
        return 0 if has_empty_edit else start_time

    def _find_persistent_drift(
        self,
        drift: float,
        expected_timestamp: float,
        next_packets: deque[AudioPacket],
        get_seconds: Callable[[AudioPacket], float],
    ) -> float:
        """Return the part of `drift` that all of `next_packets` share. The remainder is jitter."""
        for packet in next_packets:
            if packet.is_discard:
                continue
            if packet.pts is not None:
                next_drift = packet.pts * self._tick_seconds - expected_timestamp
                if abs(next_drift) > _RESTART_SECONDS and next_drift * drift < 0:
                    break  # A separate discontinuity: a restart after this gap, or a gap after this restart.
                if drift < -_RESTART_SECONDS and next_drift - drift > GAP_TOLERANCE_SECONDS < abs(next_drift):
                    break
                drift = max(min(drift, next_drift), 0) if drift > 0 else min(max(drift, next_drift), 0)
                if abs(drift) <= GAP_TOLERANCE_SECONDS:
                    break
            expected_timestamp += get_seconds(packet)
        return drift

    def _is_false_gap(self, pts: int, position: float, drift: float) -> bool:
        """Return whether a forward jump of `drift` seconds is an artefact of the demuxer."""
        if self._format_name in ("mpegts", "mpeg"):  # FFmpeg treats a restart as a wraparound of the 33-bit clock.
            return drift > MAX_GAP_SECONDS and pts >= 2**33
        # FFmpeg puts the first page of Vorbis or FLAC at 0, also in an excerpt from a longer stream.
        return (
            self._format_name == "ogg"
            and self._track.codec_context.name != "opus"
            and position < _MAX_OGG_PAGE_SECONDS
            and drift > _MIN_OGG_OFFSET_SECONDS
        )

    def _get_padding_seconds(self, last_packet: AudioPacket, packet_seconds: float) -> float:
        padding_seconds = get_trimmed_seconds(last_packet, self._track)[1]
        return padding_seconds if padding_seconds <= packet_seconds + 1e-6 else 0  # As FFmpeg's decoder does.

    def _get_end_timestamp(self, last_packet: AudioPacket, priming_seconds: float) -> float:
        """Return the end of a track whose final gap appears in no packet's timestamp, or else minus infinity."""
        duration = self._track.duration or 0
        if self._format_name == "ogg":  # The duration is the last page's granule position.
            return duration * self._tick_seconds - priming_seconds
        if self._format_name == "mov":
            packet_end = (last_packet.pts or 0) + (last_packet.duration or 0)
            padding_seconds = self._get_padding_seconds(last_packet, MAX_SECONDS)
            track_end = (self._track.start_time or 0) + duration
            return min(packet_end * self._tick_seconds - padding_seconds, track_end * self._tick_seconds)
        return -float("inf")

    def _check_gap(self, start_seconds: float, end_seconds: float) -> float:
        if end_seconds - start_seconds > MAX_GAP_SECONDS:
            raise InputError(
                f"{self._path}: its timestamps have a gap of {end_seconds - start_seconds:.0f} s at "
                f"{start_seconds:.1f} s; the limit is {MAX_GAP_SECONDS} s"
            )
        check_duration_limit(self._path, end_seconds)
        return end_seconds
