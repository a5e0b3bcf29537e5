"""A serial line to a virtual board that fails in the ways that real ones do."""

import errno
import random

import serial

from ntc_hil import link


def damage(kind, data, chance):
    at = chance.randrange(len(data))
    return {
        "lost byte": data[:at] + data[at + 1 :],
        "flipped bit": data[:at] + bytes([data[at] ^ 1 << chance.randrange(8)]) + data[at + 1 :],
        "repeated byte": data[: at + 1] + data[at:],
        "lost frame": b"",
        "repeated frame": data * 2,
        "cut frame": data[:at],
        "boot noise": chance.randbytes(chance.randrange(1, 300)) + data,
    }[kind]


DAMAGE = ["lost byte", "flipped bit", "repeated byte", "lost frame", "repeated frame", "cut frame", "boot noise"]
RECOVERABLE = [f"{way}: {kind}" for way in ("request", "reply") for kind in DAMAGE] + ["late reply"]


class FaultyLine(serial.SerialBase):
    """`faults` says what happens at each write. Its time is the waiting that an empty read stands for."""

    def __init__(self, machine, faults, seed):
        self.machine, self.faults, self.chance = machine, faults, random.Random(seed)
        self.unread, self.late, self.writes, self.waited, self.injected = b"", b"", 0, 0, []
        machine.reset()
        super().__init__()
        self.name = "line"

    def open(self):
        self.is_open = True

    def close(self):
        self.is_open = False

    @property
    def in_waiting(self):
        if "unplug" in self.injected:
            raise OSError(errno.EIO, "Input/output error")
        return len(self.unread)

    def write(self, data):
        fault = self.faults.get(self.writes, "")
        self.writes += 1
        if fault == "stray bytes":
            self.machine.exchange(bytes(self.chance.choices(range(1, 256), k=self.chance.choice([1, 2, 40]))))
        self.injected += [fault] * bool(fault)
        way, _, kind = fault.partition(": ")
        if fault == "reset":
            self.machine.reset()
        reply = self.machine.exchange(damage(kind, data, self.chance) if way == "request" else data)
        reply = damage(kind, reply, self.chance) if way == "reply" and reply else reply
        if fault == "late reply":
            self.late += reply
        else:
            self.unread, self.late = self.unread + self.late + reply, b""

    def read(self, size=1):
        data, self.unread = self.unread[:size], self.unread[size:]
        self.waited += 0 if data else link.POLL_S
        return data
