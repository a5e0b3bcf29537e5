"""`ntc.capture` on modules that take samples."""

from pathlib import Path

import numpy as np
import pytest
import soundfile
from ruamel.yaml import YAML

import ntc
from capture_helpers import F, Lazy, _seeded, network, nn, torch  # noqa: F401
from ntc.errors import NtcError

front = Lazy("ntc.nn")
RATE, LENGTH, BANDS = 8000, 480, 6


def sound(*shape, full_scale=32768):
    """Noise whose level wanders over 60 dB, in whole counts."""
    shape = shape or (2, LENGTH)
    levels = 10 ** (-3 * torch.rand(shape[0], shape[1] // 40, *shape[2:])).repeat_interleave(40, 1)
    return ((2 * torch.rand(shape) - 1) * levels * 0.99 * full_scale).round() / full_scale


def listener(features, size=BANDS, **parts):
    """Leaky sums of the `features`, which are [batch, steps, size]."""

    def forward(self, x):
        v, states = 0, []
        for drive in self.fc(features(self, x)).unbind(1):
            states.append(v := 0.5 * v + drive)
        return torch.stack(states, 1)

    return network(forward, fc=nn.Linear(size, 3), **parts).eval()


def stft(x, n_fft=64, hop=40, **keys):
    keys = {"window": torch.hann_window(n_fft), "center": False, "pad_mode": "constant", "return_complex": True, **keys}
    return torch.stft(x, n_fft, hop, **keys)


def mel(powers):
    """From [..., bins, frames] to [..., frames, bands]."""
    centres = torch.linspace(3, 30, BANDS)
    return powers.transpose(-1, -2) @ (1 - (torch.arange(33)[:, None] - centres).abs() / 5).relu()


def log_mel(x, **keys):
    return torch.log(mel(stft(x, **keys).abs() ** 2) + 1e-6)


def assert_follows(module, make=sound, full_scale=None, counts=lambda x: x * 32768, **options):
    """Captures on one sound, and compares with the module on another. Gives net.yaml."""
    result = ntc.capture(module, make(), "net.yaml", full_scale=full_scale, **options)
    written, other = YAML(typ="safe").load(Path("net.yaml")), make()
    block = np.load("net.npz")["inputs"].shape[2]
    np.savez("other.npz", inputs=counts(other).round().reshape(len(other), -1, block).numpy())
    got, expected = ntc.run("net.yaml", data="other.npz", engine="float")["outputs"], module(other).detach().numpy()
    skip = written["class"].get("skip", 0) if isinstance(written.get("class"), dict) else 0
    assert got.shape[1] == np.load("other.npz")["inputs"].shape[1] + result["latency"]
    np.testing.assert_allclose(got[:, skip:], expected, atol=1e-4 * abs(expected).max())
    return written


def test_a_spectrum_and_its_normalisation_become_encoders():
    spectrum = front.Spectrum(RATE, frame=64, hop=40, bands=BANDS, offset=3e-8)
    written = assert_follows(listener(lambda self, x: (self.spectrum(x) + 50) / 15, spectrum=spectrum))
    assert written["input"] == {"sample_rate": RATE, "channels": 1}
    assert written["encoder"] == [spectrum.entry, {"type": "normalise", "mean": -50, "std": 15}]
    assert ntc.check("net.yaml", target="host")["bit_exact"]


def test_a_chain_on_three_axes_of_a_12_bit_sensor():
    chain = nn.Sequential(front.Decimate(RATE, factor=2), front.Filterbank(RATE // 2, hop=20, bands=2))
    norm = nn.BatchNorm1d(6)
    norm.running_mean, norm.running_var = -40 * torch.rand(6), 100 + 100 * torch.rand(6)
    module = listener(lambda self, x: self.norm(self.chain(x / 4).mT).mT, chain=chain, norm=norm)
    written = assert_follows(module, lambda: sound(2, LENGTH, 3, full_scale=2048), 2048, lambda x: x * 2048)
    assert [entry["type"] for entry in written["encoder"]] == ["decimate", "filterbank", "normalise"]
    assert written["encoder"][1]["full_scale"] == 8192


def test_decimation_alone():
    module = listener(lambda self, x: self.slow(x)[..., None], 1, slow=front.Decimate(RATE, factor=20, taps=30))
    assert_follows(module)


def emphasised(x):
    return torch.cat([x[:, :1], x[:, 1:] - 0.97 * x[:, :-1]], 1)


FORMS = {
    "centred": lambda x: log_mel(x, center=True),
    "centred, two steps late": lambda x: log_mel(x, center=True, hop=20),
    "causal": lambda x: log_mel(F.pad(x, (24, 0))),
    "unpadded": lambda x: log_mel(x, hop=20),
    "short window": lambda x: log_mel(x, win_length=25, window=torch.blackman_window(25)),
    "emphasis": lambda x: log_mel(emphasised(x), normalized=True),
    "decibels": lambda x: 10 * mel(torch.view_as_real(stft(x)).pow(2).sum(-1)).clamp(min=1e-7).log10(),
    "bands first": lambda x: mel((z := stft(x)).real ** 2 + z.imag**2).mT.add(1e-5).clamp(min=1e-3).log2_().mT,
    "log1p": lambda x: torch.log1p(1e4 * mel(stft(x).abs().square())) @ torch.eye(BANDS).cumsum(0),
    "plain bins": lambda x: (stft(x, 16).abs() ** 2 + 1e-6).log().mT[..., :BANDS],
}


@pytest.mark.parametrize("form", FORMS)
def test_the_usual_stft(form):
    assert_follows(listener(lambda self, x: FORMS[form](x)), sample_rate=RATE)


@pytest.mark.parametrize("form", ["centred", "centred, two steps late", "causal"])
def test_a_centred_window_behind_the_front_end(form):
    features = lambda self, x: self.window(FORMS[form](x).mT).mT  # noqa: E731
    assert_follows(listener(features, window=nn.Conv1d(BANDS, BANDS, 3, padding=1)), sample_rate=RATE)


def test_channels_first_in_counts():
    def features(self, x):
        return log_mel(x.flatten(0, 1) / 32768).unflatten(0, (-1, 2)).transpose(1, 2).flatten(2)

    written = assert_follows(listener(features, 12), lambda: sound(3, LENGTH, 2).mT * 32768, counts=lambda x: x.mT)
    assert "full_scale" not in written["encoder"][0]


@pytest.mark.parametrize(
    ("features", "message"),
    [
        (lambda x: log_mel(x, center=True, pad_mode="reflect"), "pass pad_mode='constant'"),
        (lambda x: log_mel(F.pad(x, (24, 0), "replicate")), "something that ntc's encoders do not"),
        (lambda x: (stft(x, 48).abs() ** 2 + 1).log(), "n_fft=64, win_length=48"),
        (lambda x: (mel(stft(x).abs()) + 1e-6).log(), "magnitudes"),
        (lambda x: mel(stft(x).abs() ** 2).log(), "add an epsilon"),
        (lambda x: mel(stft(x).abs() ** 2), "no logarithm follows"),
        (lambda x: log_mel(x - x.mean(1, keepdim=True)), "no whole clip"),
        (lambda x: log_mel(x / (x.abs().max() + 1e-9)), "something that ntc's encoders do not"),
        (lambda x: log_mel(x.clamp(-0.5, 0.5)), "something that ntc's encoders do not"),
        (lambda x: (x.square().mean(1) > 0.5)[:, None, None] + log_mel(x), "past the front end"),
        (lambda x: log_mel(x) + log_mel(x / 2), "past the front end"),
        (lambda x: x.max().item() + log_mel(x), "reads a number from the samples"),
        (lambda x: float(x.numpy().std()) + log_mel(x), "reads a number from the samples"),
        (lambda x: log_mel(x[:, ::2]), "ntc.nn.Decimate"),
        (lambda x: log_mel(x, hop=200), "it needs 600"),
        (lambda x: front.Spectrum(RATE, frame=64, hop=500)(x), "with at least 500 samples"),
        (lambda x: torch.maximum(y := log_mel(x), y.max() - 8), "`max`"),
    ],
)
def test_refusals(features, message):
    with pytest.raises(NtcError, match=message):
        ntc.capture(listener(lambda self, x: features(x)), sound(), "net.yaml")
    assert not list(Path().iterdir())


def test_clipping_and_a_missing_rate_are_reported():
    result = ntc.capture(listener(lambda self, x: log_mel(emphasised(x), center=True)), 3 * sound(), "net.yaml")
    clipped, rate = result["warnings"]
    assert "clipped at 1" in clipped
    assert "`sample_rate`" in rate


def test_a_filter_does_not_ring_on_where_the_module_pads_behind_it():
    module = listener(lambda self, x: log_mel(emphasised(x), center=True, hop=20))
    written = assert_follows(module, sample_rate=RATE)
    assert [entry["type"] for entry in written["encoder"]][:3] == ["decimate", "cutoff", "spectrum"]
    assert ntc.check("net.yaml", target="host").ok


def test_a_sound_file_gets_the_steps_of_the_latency():
    module, other = listener(lambda self, x: FORMS["centred"](x)), sound(1, LENGTH)
    ntc.capture(module, sound(), "net.yaml", sample_rate=RATE)
    soundfile.write("other.wav", (other[0] * 32768).short().numpy(), RATE)
    got = ntc.run("net.yaml", data="other.wav", engine="float")["outputs"]
    np.testing.assert_allclose(got, module(other).detach().numpy(), atol=1e-3)


def test_a_24_bit_sensor():
    module = listener(lambda self, x: FORMS["causal"](x))
    written = assert_follows(module, lambda: sound(full_scale=2**23), 2**23, lambda x: x * 2**23)
    assert written["input"]["range"] == [-(2**23), 2**23 - 1]


@pytest.mark.parametrize("full_scale", [2048, 2**23])
def test_a_sound_file_is_as_loud_for_another_sensor_as_for_the_module(full_scale):
    module, other = listener(lambda self, x: FORMS["causal"](x)), sound(1, LENGTH, full_scale=full_scale)
    ntc.capture(module, sound(full_scale=full_scale), "net.yaml", sample_rate=RATE, full_scale=full_scale)
    soundfile.write("other.wav", other[0].numpy(), RATE, subtype="FLOAT")
    got, expected = ntc.run("net.yaml", data="other.wav", engine="float")["outputs"], module(other).detach().numpy()
    np.testing.assert_allclose(got[:, -expected.shape[1] :], expected, atol=1e-3)
