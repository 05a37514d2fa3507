"""Protobuf's wire format, and TensorFlow's two trace formats in it, with no library."""

import struct

START_NS = 1_700_000_000_000_000_000


def varint(value):
    value %= 1 << 64
    out = bytearray()
    while value >= 0x80:
        out.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*out, value])


def message(*fields):
    """Of (number, value) pairs."""
    parts = []
    for number, value in fields:
        if isinstance(value, int):
            parts += [varint(number << 3), varint(value)]
        elif isinstance(value, float):
            parts += [varint(number << 3 | 1), struct.pack("<d", value)]
        else:
            data = value.encode() if isinstance(value, str) else value
            parts += [varint(number << 3 | 2), varint(len(data)), data]
    return b"".join(parts)


class Parsed:
    """A message that has only varints, as signed numbers, and bytes."""

    def __init__(self, data):
        self.fields = []
        self._data, self._at = data, 0
        while self._at < len(data):
            tag, value = self._varint(), self._varint()
            if tag & 7 == 2:
                self._at += value
                value = data[self._at - value : self._at]
            self.fields.append((tag >> 3, value))

    def _varint(self):
        value = shift = 0
        while True:
            byte = self._data[self._at]
            self._at += 1
            value |= (byte & 0x7F) << shift
            shift += 7
            if byte < 0x80:
                return value - (value >> 63 << 64)

    def __getitem__(self, number):
        return dict(self.fields).get(number, 0)

    def every(self, number):
        return [Parsed(value) for each, value in self.fields if each == number]

    def part(self, number):
        return Parsed(self[number] or b"")


def event(name, start_us, length_us=0, **stats):
    """With no start, it is an aggregated one."""
    return name, start_us, length_us, stats


def plane(name, lines=(), **stats):
    """Each line is its id, its name and its events."""
    names, keys = {}, {}

    def stat(key, value):
        number = {int: 4, float: 2, str: 5, bytes: 6}[type(value)]
        return message((1, keys.setdefault(key, len(keys) + 1)), (number, value))

    def encode(name, start_us, length_us, stats):
        when = (5, 3) if start_us is None else (2, start_us * 10**6)
        head = [(1, names.setdefault(name, len(names) + 1)), when, (3, length_us * 10**6)]
        return message(*head, *[(4, stat(*each)) for each in stats.items()])

    fields = [(2, name)]
    for number, label, events in lines:
        encoded = [(4, encode(*each)) for each in events]
        fields.append((3, message((1, number), (2, label), (3, 500), *encoded)))
    fields += [(6, stat(*each)) for each in stats.items()]
    for table, entries in [(4, names), (5, keys)]:
        fields += [
            (table, message((1, number), (2, message((1, number), (2, text)))))
            for text, number in entries.items()
        ]
    return message(*fields)


def xspace(*planes, start_ns=START_NS, length_us=1000, errors=(), warnings=()):
    times = {"profile_start_time": start_ns, "profile_stop_time": start_ns + length_us * 1000}
    return message(
        *[(1, each) for each in [*planes, plane("Task Environment", **times)]],
        *[(2, text) for text in errors],
        *[(3, text) for text in warnings],
        (4, "host7"),
    )


def node(name, start_us, length_us, *more, records=()):
    """As TensorFlow 1 wrote it, in microseconds. Each record is a time and a size."""
    zero_us = START_NS // 1000
    listed = [(6, message((1, zero_us + at), (2, size))) for at, size in records]
    memory = [(6, message((1, "cpu"), *listed))] if records else []
    times = [(2, zero_us + start_us), (4, length_us), (5, length_us)]
    return message((1, name), *times, *memory, *more)


def output(slot, dtype, shape, size):
    dimensions = [(3, 1)] if shape is None else [(2, message((1, each))) for each in shape]
    block = message((1, size), (3, "cpu"), (6, 4096))
    return 7, message((1, slot), (3, message((1, dtype), (2, message(*dimensions)), (4, block))))


def run_metadata(devices):
    """Of a dictionary from each device's name to its nodes."""
    encoded = [
        message((1, name), *[(2, each) for each in nodes]) for name, nodes in devices.items()
    ]
    return message((1, message(*[(1, device) for device in encoded])))
