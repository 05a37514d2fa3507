"""Describes captures as trees of events, which tests then compare with what a reader sees.

Times are nanoseconds on the capture's timeline. A worker's clock offset is added on writing.
"""

import itertools
import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

WALL_NS = 1_790_000_000_123_456_789  # The timeline's zero: CaptureBuilder::kWallNs.
END_NS = 1_000_000_000
SPAN_KINDS = ["span", "phase", "step", "collective", "verbose"]
KINDS = [*SPAN_KINDS, "counter", "marker", "process_counter", "allocation", "sample", "off_cpu"]
GPU_KINDS = ["gpu_kernel", "gpu_copy", "gpu_call", "nvtx"]
KINDS += ["detail", *GPU_KINDS, "wait", "gpu_counter", "gpu_collective"]
_OPS_PER_CHUNK = 5000

type Text = str | bytes


class Unsigned(int):
    """An argument that is written as a uint64_t."""


@dataclass
class Event:
    name: Text
    start: int
    end: int | None = None  # None for an instant, and for a span that never ends.
    children: list["Event"] = field(default_factory=list)
    kind: str = "span"
    args: list[tuple[Text, Text | float]] = field(default_factory=list)

    @property
    def instant(self) -> bool:
        return self.kind not in [*SPAN_KINDS, *GPU_KINDS, "wait", "gpu_collective"]


@dataclass
class Track:
    events: list[Event]
    name: Text = "main"
    tid: int = 41  # 0 for a lane.
    scheduled: bool = False
    process: bool = False  # It is the track of the process as a whole.
    id: int = 0  # 0 takes its place among the worker's tracks.


@dataclass
class Worker:
    """Worker N is on "hostN", and all have pid 41."""

    rank: int
    tracks: list[Track]
    offset: int = 0
    dropped: int = 0
    job: str = ""
    groups: dict[str, list[int]] = field(default_factory=dict)


def sample(time: int, *frames: str, cpu: int = 10_000_000) -> Event:
    return Event("\n".join(frames), time, kind="sample", args=[("duration_ns", cpu)])


def allocation(time: int, address: int, size: int, in_use: int) -> Event:
    args = [("bytes", size), ("address", Unsigned(address)), ("in_use", in_use)]
    return Event("cpu", time, kind="allocation", args=args)


def off_cpu(state: str, start: int, end: int) -> Event:
    return Event(state, end, kind="off_cpu", args=[("duration_ns", end - start)])


def gpu_stream(device: int, stream: int, events: list[Event]) -> Track:
    return Track(events, f"GPU {device} stream {stream}", tid=0, id=1 << 62 | device << 32 | stream)


def walk(events: Iterable[Event], parent: Event | None = None) -> Iterator[tuple]:
    """Yields (event, parent), outer events first."""
    for event in events:
        yield event, parent
        yield from walk(event.children, event)


def tied_spans(seed: int, unit: int) -> list[Event]:
    """A random tree in which most spans start or end with another, and many have no length."""
    rng = random.Random(seed)
    numbers = itertools.count()

    def fill(start: int, end: int, depth: int) -> list[Event]:
        spans = []
        for _ in range(rng.randrange(4) if depth else 300):
            start += rng.choice([0, 0, 0, 1])
            if depth > 5 or start > end:
                break
            stop = min(end, start + rng.choice([0, 1, 3, 8]))
            children = fill(start, stop, depth + 1)
            spans.append(Event(f"s{next(numbers)}", start * unit, stop * unit, children))
            start = stop
        return spans

    return fill(0, END_NS // unit, 0)


def script(workers: list[Worker], unreachable: Iterable[str] = ()) -> str:
    """The input of write_capture."""
    lines = [
        f"worker {w.rank} {w.offset} {END_NS + w.offset} {w.offset} {w.dropped}" for w in workers
    ]
    for i, worker in enumerate(workers):
        lines.append(f"job {i} {_text(worker.job)}")
        for name, ranks in worker.groups.items():
            lines.append(" ".join(map(str, ["group", i, _text(name), *ranks])))
    lines += [f"unreachable {_text(address)}" for address in unreachable]
    # Workers take turns, as they do in a real capture.
    turns = itertools.zip_longest(*(_chunks(i, w) for i, w in enumerate(workers)), fillvalue=[])
    lines += [line for turn in turns for chunk in turn for line in chunk]
    return "".join(line + "\n" for line in lines)


def _text(text: Text) -> str:
    return "x" + (text.encode() if isinstance(text, str) else text).hex()


def _value(value: Text | float) -> str:
    if isinstance(value, bool):
        return f"b {value:d}"
    if isinstance(value, int):
        return f"{'u' if value >= 2**63 or isinstance(value, Unsigned) else 'i'} {value}"
    if isinstance(value, float):
        return f"d {value!r}"
    return f"s {_text(value)}"


def _ops(events: list[Event], offset: int, around: tuple = ()) -> Iterator[tuple[str, tuple]]:
    """Yields each command, with the begin commands of the spans that are open before it."""
    for event in events:
        words = ["begin", KINDS.index(event.kind), _text(event.name), event.start + offset]
        words += [f"{_text(key)} {_value(value)}" for key, value in event.args]
        begin = " ".join(map(str, words))
        yield begin, around
        yield from _ops(event.children, offset, (*around, begin))
        if event.end is not None:
            yield f"end {event.end + offset}", (*around, begin)


def _chunks(index: int, worker: Worker) -> Iterator[list[str]]:
    for number, track in enumerate(worker.tracks, 1):
        head = f"{-1 if track.process else track.id or number} {track.tid} {_text(track.name)}"
        for ops in itertools.batched(_ops(track.events, worker.offset), _OPS_PER_CHUNK):
            reopened = ops[0][1]
            yield [
                f"chunk {index} {END_NS + worker.offset}",
                f"track {head} {track.scheduled:d} {len(reopened)} {worker.offset}",
                *reopened,
                *(command for command, _ in ops),
                "seal",
            ]
