"""Puts the tuples of several partitions into event-time order. No socket and no clock.

One fetch from a backlog is thousands of tuples of a single partition. If the topic is keyed, they
are all of one kind, and in arrival order they would look like drift. So tuples wait here until
every partition that still has a backlog has reached their time: the watermark. A partition that
has caught up holds nothing back, so a live stream passes straight through.

The times are first corrected for wrong clocks and backfills: see `merge_keys`.
"""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whydrift.data.arrays import Floats, Ints
from whydrift.data.batch import Batch, Rejection, concat
from whydrift.runtime.merge_keys import MergeKeys, Timeline
from whydrift.runtime.skew import Clocks
from whydrift.windows.clock import VOTERS, voted


class _Lane:
    """One partition's waiting messages.

    `keys` are its tuples' times, sorted, and the i-th tuple leaves at the i-th key. That keeps the
    offset order, and k wild times move no tuple by more than k places.
    """

    def __init__(self, offset: int, timeline: Timeline) -> None:
        self.next = offset
        self.clock = MergeKeys(timeline)
        self.pieces: deque[Batch] = deque()
        self.keys: Floats = np.empty(0)
        self.rejected: list[Rejection] = []
        self.tombstones: Ints = np.empty(0, np.int64)
        self.reached = -np.inf
        self._recent: Floats = np.empty(0)

    @property
    def held(self) -> int:
        return len(self.keys) + len(self.rejected) + len(self.tombstones)

    @property
    def released(self) -> int:
        return int(self.pieces[0].offset[0]) if self.pieces else self.next

    @property
    def starved(self) -> bool:
        """Whether nothing more can leave before more is read."""
        return not len(self.keys) or bool(self.keys[0] > self.reached)

    def add(self, rows: Batch, now: float) -> None:
        times = self.clock.read(rows.time, rows.offset, now)
        known = np.isfinite(times)
        if not known.all():
            usual = np.median(times[known]) if known.any() else max(self.reached, 0.0)
            times = np.where(known, times, usual)
        self._recent = np.concatenate([self._recent, times[-VOTERS:]])[-VOTERS:]
        self.reached = np.sort(self._recent)[len(self._recent) // 2]
        # Times in the future would otherwise pile up at the end of the keys.
        earlier = np.minimum(self.keys, self.reached) if len(times) >= VOTERS else self.keys
        self.keys = np.sort(np.concatenate([earlier, times]), kind="stable")
        self.pieces.append(rows)

    def take(self, count: int) -> list[Batch]:
        self.keys = self.keys[count:]
        taken = []
        while count:
            piece = self.pieces.popleft()
            if len(piece) > count:
                self.pieces.appendleft(piece.take(slice(count, None)))
                piece = piece.take(slice(count))
            taken.append(piece)
            count -= len(piece)
        return taken

    def take_others(self) -> tuple[list[Rejection], int]:
        """The rejections and tombstones that no waiting tuple precedes."""
        released = self.released
        rejected = [each for each in self.rejected if each.offset < released]
        self.rejected = [each for each in self.rejected if each.offset >= released]
        tombstones = int(np.searchsorted(self.tombstones, released))
        self.tombstones = self.tombstones[tombstones:]
        return rejected, tombstones


class TimeOrder:
    def __init__(self) -> None:
        self._lanes: dict[int, _Lane] = {}
        self._timeline = Timeline()
        self.keys: Floats = np.empty(0)
        """The corrected times of the latest release."""

    def open(self, partition: int, offset: int) -> None:
        self._lanes[partition] = _Lane(offset, self._timeline)

    def correct(self, clocks: Clocks) -> None:
        self._timeline.released = min(self._timeline.released, clocks.present)
        for p in self._lanes.keys() & clocks.since.keys():
            skew, suspected = clocks.skews.get(p, 0.0), clocks.suspected.get(p, 0.0)
            self._lanes[p].clock.correct(clocks.since[p], skew, suspected, clocks.present)

    @property
    def released_time(self) -> float:
        return self._timeline.released

    def drop(self, partition: int) -> None:
        self._lanes.pop(partition, None)

    @property
    def offsets(self) -> dict[int, int]:
        """Where to resume: every message before these has been released, and none after."""
        return {partition: lane.released for partition, lane in self._lanes.items()}

    @property
    def held(self) -> int:
        return sum(lane.held for lane in self._lanes.values())

    def add(self, batch: Batch, partitions: Ints, offsets: Ints, now: float = np.inf) -> None:
        """Takes what the messages at these partitions and offsets were decoded to, and when."""
        for rejection in batch.rejected:
            self._lanes[rejection.partition].rejected.append(rejection)
        for partition in np.flatnonzero(np.bincount(partitions)).tolist():
            lane, own = self._lanes[partition], offsets[partitions == partition]
            lane.next = int(own[-1]) + 1
            rows = np.flatnonzero(batch.partition == partition)
            if batch.tombstones:
                others = np.append(batch.offset[rows], [each.offset for each in lane.rejected])
                lane.tombstones = np.append(lane.tombstones, np.setdiff1d(own, others))
            if len(rows):
                adjacent = rows[-1] - rows[0] + 1 == len(rows)
                lane.add(batch.take(slice(rows[0], rows[-1] + 1) if adjacent else rows), now)
            elif len(own) >= VOTERS:
                # Else a last few tuples could keep any number of bad messages waiting.
                lane.keys = np.minimum(lane.keys, lane.reached)

    def skip(self, partition: int, offset: int) -> None:
        """The partition holds no more messages before `offset`."""
        lane = self._lanes[partition]
        lane.next = max(lane.next, offset)

    def behind(self, ends: Mapping[int, int]) -> list[int]:
        """The partitions that have a backlog."""
        return [p for p, lane in self._lanes.items() if lane.next < ends[p]]

    def awaited(self, ends: Mapping[int, int]) -> list[int]:
        """The partitions that have a backlog, and nothing of it here to release."""
        return [p for p in self.behind(ends) if self._lanes[p].starved]

    def crowded(self, share: int) -> set[int]:
        """The partitions that have run more than `share` messages ahead, and can be paused."""
        return {p for p, lane in self._lanes.items() if lane.held > share and not lane.starved}

    @property
    def earliest(self) -> float:
        """The earliest time that is waiting."""
        return min((lane.keys[0] for lane in self._lanes.values() if lane.pieces), default=np.inf)

    @property
    def latest(self) -> float:
        """The latest time that is waiting."""
        return max((lane.keys[-1] for lane in self._lanes.values() if lane.pieces), default=-np.inf)

    def ready(self, ends: Mapping[int, int]) -> int:
        """How many tuples could be released now."""
        return sum(self._due(ends).values())

    def release(self, ends: Mapping[int, int], limit: int, until: float = np.inf) -> Batch:
        """Up to `limit` tuples in event-time order, given each partition's end offset."""
        due = {
            p: min(count, int(np.searchsorted(self._lanes[p].keys, until, "right")))
            for p, count in self._due(ends).items()
        }
        counts = {p: count for p, count in due.items() if count}
        batch, self.keys = concat([]), np.empty(0)
        if counts:
            keys = [self._lanes[p].keys[:count] for p, count in counts.items()]
            lane_of = np.repeat(np.arange(len(keys)), list(counts.values()))
            # Complex numbers sort by one part and then the other, and sorted runs are only merged.
            ranks = np.empty(len(lane_of), complex)
            ranks.real = np.concatenate(keys)
            ranks.imag = np.concatenate([_place_among_equals(each) for each in keys])
            order = np.argsort(ranks, kind="stable")[:limit]
            lane_of, self.keys = lane_of[order], ranks.real[order]
            self._timeline.released = voted(self.keys[-VOTERS:]) or self._timeline.released
            taken = np.bincount(lane_of, minlength=len(keys))
            sizes = zip(counts, taken.tolist(), strict=True)
            batch = concat([piece for p, size in sizes for piece in self._lanes[p].take(size)])
            if len(keys) > 1:
                left = np.subtract(list(counts.values()), taken)
                batch = batch.take(order - (left.cumsum() - left)[lane_of])
        others = [lane.take_others() for lane in self._lanes.values() if lane.held > len(lane.keys)]
        rejected = tuple(rejection for some, _ in others for rejection in some)
        return replace(batch, rejected=rejected, tombstones=sum(count for _, count in others))

    def _due(self, ends: Mapping[int, int]) -> dict[int, int]:
        lanes, behind = self._lanes, self.behind(ends)
        if not behind:
            return {p: len(lane.keys) for p, lane in lanes.items()}
        watermark = min(lanes[p].reached for p in behind)
        before, tied, left = {}, {}, {}
        for p, lane in lanes.items():
            before[p] = int(np.searchsorted(lane.keys, watermark))
            tied[p] = int(np.searchsorted(lane.keys, watermark, "right")) - before[p]
            left[p] = len(lane.keys) - before[p] + max(0, ends[p] - lane.next)
        # A whole backlog may share one timestamp, so tuples at the watermark can't wait for it to
        # pass. They go in proportion to what each partition has left.
        share = min(tied[p] / left[p] for p in behind if lanes[p].reached == watermark)
        return {p: before[p] + min(tied[p], round(share * left[p])) for p in lanes}


def _place_among_equals(keys: Floats) -> Floats:
    """From 0 to 1 within each run of equal sorted keys, so that runs of any length interleave."""
    starts = np.flatnonzero(np.append(True, keys[1:] != keys[:-1]))
    sizes = np.diff(starts, append=len(keys))
    places: Floats = (np.arange(len(keys)) - np.repeat(starts, sizes) + 0.5) / np.repeat(
        sizes, sizes
    )
    return places
