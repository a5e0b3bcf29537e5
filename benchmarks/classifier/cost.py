"""The classifier of the new classes on a virtual Cortex-M4, where every state word must equal the integer model's."""

import tempfile
from pathlib import Path

import numpy as np
from compiled import print_head, print_row

import ntc
from classifier.digits import Digits
from classifier.speech import ADDED, HEADS

SAMPLES = 12
AXES_RAM_MAX = 4500


def report(digits: Digits) -> bool:
    late, old = digits.take >= 15, digits.labels < ADDED[0]
    samples = np.random.default_rng(0).choice(np.flatnonzero(late), SAMPLES, replace=False)
    exact, ram = [], []
    print_head("Features", "Bit-exact", "Cycles a step", "Cycles a label", "RAM (B)", "Flash (B)")
    with tempfile.TemporaryDirectory() as scratch:
        np.savez(lessons := Path(scratch, "lessons.npz"), inputs=digits.inputs[samples], labels=digits.labels[samples])
        alone = ntc.hil(
            digits.write_net(Path(scratch), "digits_0_to_6", late & old, None), port="sim://cortex-m4", samples=1
        )
        for name, head in HEADS.items():
            net = digits.write_net(Path(scratch), "digits_0_to_6", late & old, head)
            board = ntc.hil(net, port="sim://cortex-m4", data=lessons)
            step = next(layer["mean"] for layer in board["profile"]["layers"] if layer["name"] == "head")
            sizes = [board[key] - alone[key] for key in ("ram_bytes", "flash_bytes")]
            print_row(name, board["bit_exact"], *(f"{n:,.0f}" for n in (step, board["learn_cycles"]["mean"], *sizes)))
            exact.append(board["bit_exact"])
            ram.append(sizes[0])
    return all(exact) and ram[-1] <= AXES_RAM_MAX
