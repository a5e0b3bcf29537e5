"""Sound in, a score for each class out: log-mel bands, two recurrent layers of adaptive neurons, a leaky readout."""

import torch
from torch import Tensor, nn

from ntc.nn import Spectrum

RATE, FRAME, HOP, BANDS, NEURONS = 8000, 256, 160, 32, 128
QUIETEST = 3e-8  # added to each band's power: about that of white noise of 3 counts
MEAN_DB, SPREAD_DB = -50, 15
READOUT_DECAY = 0.6


class Adaptive(nn.Module):
    """Recurrent adLIF neurons. Each learns its own two decays, and how its membrane and its spikes adapt it."""

    def __init__(self, inputs: int, gain: float) -> None:
        super().__init__()
        self.forward_weights, self.recurrent = nn.Linear(inputs, NEURONS), nn.Linear(NEURONS, NEURONS, bias=False)
        self.gain = gain
        self.shares = nn.Parameter(torch.randn(4, NEURONS))  # of each parameter's range, before a sigmoid

    def forward(self, x: Tensor) -> Tensor:
        low, high = torch.tensor([[0.2, 0.8, 0, 0], [0.95, 0.98, 4, 8]])[..., None]
        alpha, beta, a, b = low + (high - low) * self.shares.sigmoid()
        a, b = (1 - beta) * a, (1 - beta) * b
        u = w = z = torch.zeros(len(x), NEURONS)
        spikes = []
        for drive in (self.gain * self.forward_weights(x)).unbind(1):
            u = alpha * u * (1 - z.detach()) + (1 - alpha) * (drive + 2 * self.recurrent(z) - w)
            z = (u > 1).float()
            if self.training:
                soft = torch.sigmoid(4 * (u - 1)) * 0.8  # gives the step a gradient
                z = (z - soft).detach() + soft
            w = beta * w + a * u + b * z
            spikes.append(z)
        return torch.stack(spikes, 1)


class Keywords(nn.Module):
    def __init__(self, classes: int) -> None:
        super().__init__()
        self.spectrum = Spectrum(RATE, frame=FRAME, hop=HOP, bands=BANDS, offset=QUIETEST)
        self.first, self.second = Adaptive(BANDS, gain=4), Adaptive(NEURONS, gain=8)
        self.dropout, self.readout = nn.Dropout(0.1), nn.Linear(NEURONS, classes)

    def forward(self, sound: Tensor) -> Tensor:
        """From [batch, samples] in -1..1 to [batch, steps, classes]."""
        return self.scores(self.spectrum(sound))

    def scores(self, bands_db: Tensor) -> Tensor:
        spikes = self.second(self.dropout(self.first((bands_db - MEAN_DB) / SPREAD_DB)))
        score, scores = torch.zeros(len(spikes), self.readout.out_features), []
        for drive in self.readout(self.dropout(spikes)).unbind(1):
            score = READOUT_DECAY * score + drive
            scores.append(score)
        return torch.stack(scores, 1)
