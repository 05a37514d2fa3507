"""Carries packets between two TUN devices that it makes, and loses and delays them on request.

    relay.py HEAD_DEVICE HOST_DEVICE

Each line of input is JSON that sets some ways' faults, and is answered with both ways' tallies.
It stands in for netem, which not every kernel has.
"""

import fcntl
import heapq
import json
import os
import random
import select
import struct
import sys
import time
from contextlib import suppress

# From linux/if_tun.h.
TUNSETIFF, IFF_TUN, IFF_NO_PI = 0x400454CA, 0x0001, 0x1000


def make_device(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), IFF_TUN | IFF_NO_PI))
    return device


class Way:
    def __init__(self, source: int, sink: int, seed: int) -> None:
        self.source, self.sink = source, sink
        self.rng = random.Random(seed)
        self.faults = {"loss": 0.0, "delay_s": 0.0, "jitter_s": 0.0}
        self.tally = {"passed": 0, "dropped": 0, "least_s": float("inf"), "most_s": 0.0}
        # By when they are due, so jitter reorders them.
        self.held: list[tuple[float, float, bytes]] = []

    def take(self) -> None:
        packet, now = os.read(self.source, 1 << 16), time.monotonic()
        if packet[0] >> 4 != 4:  # The kernel's own IPv6 chatter would count as traffic.
            return
        if self.rng.random() < self.faults["loss"]:
            self.tally["dropped"] += 1
            return
        delay_s = self.faults["delay_s"] + self.faults["jitter_s"] * self.rng.uniform(-1, 1)
        heapq.heappush(self.held, (now + delay_s, now, packet))

    def deliver(self) -> None:
        while self.held and self.held[0][0] <= (now := time.monotonic()):
            _, taken, packet = heapq.heappop(self.held)
            with suppress(OSError):  # The device is down.
                os.write(self.sink, packet)
                self.tally["passed"] += 1
                self.tally["least_s"] = min(self.tally["least_s"], now - taken)
                self.tally["most_s"] = max(self.tally["most_s"], now - taken)


def main() -> None:
    try:
        head, host = map(make_device, sys.argv[1:])
    except OSError as error:
        print(error)
        return
    ways = {"out": Way(head, host, seed=1), "back": Way(host, head, seed=2)}
    print("up", flush=True)
    while True:
        due = [max(way.held[0][0] - time.monotonic(), 0) for way in ways.values() if way.held]
        ready = select.select([sys.stdin.fileno(), head, host], [], [], min(due, default=None))[0]
        for way in ways.values():
            if way.source in ready:
                way.take()
            way.deliver()
        if sys.stdin.fileno() in ready:
            if not (line := sys.stdin.readline()):
                return
            for name, faults in json.loads(line).items():
                ways[name].faults = faults
            print(json.dumps({name: way.tally for name, way in ways.items()}), flush=True)


if __name__ == "__main__":
    main()
