"""Trains a keyword detector on a folder of WAV files, one word in each, and writes it as a net.yaml. It needs torch.

A file's class is the name of its subfolder, or else its own name up to the first `_`, as in `7_anna_12.wav`.
"""

import argparse
import csv
import json
from pathlib import Path

import numpy as np
import soundfile
import torch
from network import BANDS, HOP, RATE, Keywords
from streams import TOLERATED, Word, read_sound, read_words, stream
from torch import Tensor

import ntc

BATCH, STEPS = 32, 160
HELD_OUT = 0.1  # of the words. They choose the detector's margin, and are not trained on.
RATE_WANTED = 0.1  # spikes a step of one neuron; more cost cycles, and so are penalised
WEIGHT_BITS = 8  # 16 would take nearly twice the flash, and a seventh more cycles
SAMPLE_SECONDS = 10  # of the held-out words, on which capture checks the model and measures its ranges


def split(words: list[Word]) -> tuple[list[Word], list[Word]]:
    shuffled = [words[k] for k in np.random.default_rng(0).permutation(len(words))]
    held_out = max(round(HELD_OUT * len(words)), 1)
    return shuffled[held_out:], shuffled[:held_out]


def loss_of(scores: Tensor, allowed: Tensor) -> Tensor:
    """The cross-entropy of giving any allowed answer. A step that needs a word's class counts more."""
    losses = scores.logsumexp(-1) - scores.masked_fill(~allowed, -torch.inf).logsumexp(-1)
    return (losses * torch.where(allowed[..., -1], 1, 3)).mean()


def trained(words: list[Word], classes: int, updates: int) -> Keywords:
    torch.manual_seed(0)
    torch.set_num_threads(1)  # the layers are too small to gain from more
    random, net = np.random.default_rng(0), Keywords(classes + 1)
    weights = [p for name, p in net.named_parameters() if name.endswith("weight")]
    others = [p for name, p in net.named_parameters() if not name.endswith("weight")]
    optimiser = torch.optim.AdamW(weights, weight_decay=0.05)
    optimiser.add_param_group({"params": others, "weight_decay": 0})
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, [4e-3, 1e-2], total_steps=updates, pct_start=0.1)
    rates: list[Tensor] = []
    layers = net.first, net.second
    hooks = [layer.register_forward_hook(lambda _, __, spikes: rates.append(spikes.mean((0, 1)))) for layer in layers]
    tilts = torch.cos(torch.outer(torch.arange(4), torch.linspace(0, torch.pi, BANDS)))
    for update in range(1, updates + 1):
        rates.clear()
        drawn = [words[k] for k in random.integers(len(words), size=8 * BATCH)]
        streams = [stream(drawn, classes, STEPS, random, vary=True) for _ in range(BATCH)]
        bands = net.spectrum(torch.from_numpy(np.stack([each.sound for each in streams])))
        bands = bands + 1.5 * torch.randn(BATCH, 1, len(tilts)) @ tilts  # in dB, as if from other microphones
        loss = loss_of(net.scores(bands), torch.from_numpy(np.stack([each.allowed for each in streams])))
        loss = loss + 3 * (torch.cat(rates) - RATE_WANTED).relu().square().mean()
        optimiser.zero_grad()
        torch.autograd.backward(loss)
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1)
        optimiser.step()
        schedule.step()
        if update % 100 == 0:
            print(f"update {update:,} of {updates:,}: loss {loss.item():.3f}", flush=True)
    for hook in hooks:
        hook.remove()
    return net.eval()


def write_held_out(words: list[Word], names: list[str], folder: Path) -> None:
    """One recording of all these words, and the table of its events."""
    steps = sum(len(word.sound) + RATE for word in words) // HOP + RATE // HOP + TOLERATED
    whole = stream(list(words), len(names), steps, np.random.default_rng(1), vary=False)
    soundfile.write(folder / "held_out.wav", whole.sound[: round((whole.events[-1][1] + 1) * RATE)], RATE)
    with (folder / "held_out.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([("start", "end", "class"), *((a, b, names[k]) for a, b, k in whole.events)])


def best_row(sweep: list[dict[str, float]]) -> dict[str, float]:
    """The middle of those with the fewest errors. The highest would miss words less clear than those held out."""
    errors = [row["misses"] + row["false_alarms"] for row in sweep]
    tied = [row for row, count in zip(sweep, errors, strict=True) if count == min(errors)]
    return tied[len(tied) // 2]


def export(net: Keywords, names: list[str], folder: Path, sample: Path) -> None:
    sound = read_sound(sample)[: SAMPLE_SECONDS * RATE]
    path, whole_steps = folder / "net.yaml", sound[None, : len(sound) // HOP * HOP]
    ntc.capture(net, torch.from_numpy(whole_steps), path, name="keywords", weights=WEIGHT_BITS)
    captured = path.read_text(encoding="utf-8")

    def with_margin(margin: float) -> None:
        detector = f"{{smooth: 3, margin: {margin}, background: {len(names)}, hold_off: 15}}"
        classes = f"{{names: {json.dumps([*names, 'background'], ensure_ascii=False)}}}"
        path.write_text(f"{captured}\nclass: {classes}\ndetector: {detector}\n", encoding="utf-8")

    with_margin(1)
    held_out = {"data": folder / "held_out.wav", "events": folder / "held_out.csv"}
    sweep = ntc.check(path, **held_out, target="host")["events"]["sweep"]
    best = best_row(sweep)
    with_margin(best["margin"])
    print(f"wrote {path}, with a margin of {best['margin']}. Of the {best['events']} held-out words it finds", end=" ")
    print(f"{best['found']}, with {best['false_alarms']} false alarms.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, help="the folder of WAV files")
    parser.add_argument("--output", "-o", type=Path, default=Path("trained"), help="a new folder for the model")
    parser.add_argument("--updates", type=int, default=3000, help="each takes about a quarter of a second")
    parser.add_argument("--sample", type=Path, help="a WAV file for the model's data, in place of held-out words")
    options = parser.parse_args()
    if options.output.exists():
        parser.error(f"{options.output} exists, and is left as it is; choose another --output")
    if options.updates < 20 or (options.sample and not len(read_sound(options.sample))):
        parser.error("give at least 20 updates, and a sample that is not empty")
    names, words = read_words(options.recordings)
    print(f"{len(words):,} words of {len(names)} classes: {', '.join(names)}")
    training, held_out = split(words)
    net = trained(training, len(names), options.updates)
    options.output.mkdir(parents=True)
    torch.save(net.state_dict(), options.output / "network.pt")
    write_held_out(held_out, names, options.output)
    export(net, names, options.output, options.sample or options.output / "held_out.wav")


if __name__ == "__main__":
    main()
