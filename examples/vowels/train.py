"""Train the example: a recurrent spiking network that tells which of nine speakers said a vowel.

    pip install torch snntorch nir nirtorch sktime
    python train.py
    ntc init vowels.nir --data data.npz --framework snntorch -o net.yaml

Writes vowels.nir and data.npz (all 370 test utterances, with snnTorch's own output spikes) beside this file.
"""

from pathlib import Path

import nir
import numpy as np
import snntorch as snn
import torch
from sktime.datasets import load_japanese_vowels
from snntorch.export_nir import export_to_nir

STEPS = 29  # the longest utterance; shorter ones are padded with zeros
FEATURES, HIDDEN, SPEAKERS = 12, 48, 9
EPOCHS, BATCH = 150, 30


def load(split: str) -> tuple[np.ndarray, np.ndarray]:
    utterances, speakers = load_japanese_vowels(split=split, return_type="df-list")
    inputs = np.zeros((len(utterances), STEPS, FEATURES), np.float32)
    for row, frames in zip(inputs, utterances, strict=True):
        row[: len(frames)] = frames.to_numpy()
    return inputs, speakers.astype(np.int64) - 1


def build() -> torch.nn.Sequential:
    # snnTorch's exporter needs beta and threshold as one value per neuron.
    def per_neuron(size: int) -> dict[str, torch.Tensor]:
        return {"beta": torch.full((size,), 0.9), "threshold": torch.ones(size)}

    return torch.nn.Sequential(
        torch.nn.Linear(FEATURES, HIDDEN),
        snn.RLeaky(**per_neuron(HIDDEN), linear_features=HIDDEN, init_hidden=True),
        torch.nn.Linear(HIDDEN, SPEAKERS),
        snn.Leaky(**per_neuron(SPEAKERS), init_hidden=True, output=True),
    )


def spikes(net: torch.nn.Sequential, inputs: np.ndarray) -> torch.Tensor:
    """Output spikes [samples, steps, speakers], from a cleared state."""
    for cell in (net[1], net[3]):
        cell.reset_mem()
    return torch.stack([net(frame)[0] for frame in torch.from_numpy(inputs).unbind(1)], 1)


def main() -> None:
    torch.manual_seed(0)
    (train, train_labels), (test, test_labels) = load("train"), load("test")
    spread = train.std(axis=(0, 1))
    train, test = train / spread, test / spread

    net = build()
    optimiser = torch.optim.AdamW(net.parameters(), lr=3e-3)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, EPOCHS)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(train)).split(BATCH):
            chosen = batch.numpy()
            noisy = train[chosen] + 0.3 * torch.randn(train[chosen].shape).numpy()
            counts = spikes(net, noisy).sum(1)
            loss = torch.nn.functional.cross_entropy(counts / 3, torch.from_numpy(train_labels[chosen]))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
            optimiser.step()
        schedule.step()

    with torch.no_grad():
        expected = spikes(net, test).numpy().astype(np.uint8)
    print(f"test accuracy {np.mean(expected.sum(1).argmax(1) == test_labels):.1%}")
    here = Path(__file__).parent
    np.savez_compressed(here / "data.npz", inputs=test, expected=expected, labels=test_labels)
    nir.write(here / "vowels.nir", export_to_nir(net, torch.zeros(1, FEATURES), ignore_dims=[0]))


if __name__ == "__main__":
    main()
