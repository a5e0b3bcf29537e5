"""The encoders that take blocks of samples."""

from pathlib import Path

import numpy as np
import pytest
from scipy import fft, signal

from exactness import assert_clean_under_sanitizers, assert_exact_everywhere, hard_inputs
from helpers import cli, cli_json, generated, outputs_of, refusal, tool, write
from ntc.board_files import default_board
from ntc.build import firmware
from ntc.codegen.audit import audit
from ntc.cost.bound import cycle_bound
from ntc.engines.board import on_qemu, on_virtual_board
from ntc.engines.numpy_models import FloatEngine, IntEngine
from ntc.frontend.load import load
from ntc.ops.encoders.fft import VALUE_MAX, Fft
from ntc.ops.encoders.levels import log2
from ntc.verify.exact import compare_exactly
from ntc_hil.virtual import qemu

RATE = 8000
LOG_MEL = "{type: spectrum, frame: 256, hop: 160, bands: 24}"
BANK = "{type: filterbank, hop: 80, bands: 8}"


def net(encoder, inputs=""):
    layers = "layers: [{name: copy, type: delay, steps: 0}]"
    return write("net.yaml", f"input: {{sample_rate: {RATE}, {inputs}}}\nencoder: [{encoder}]\n{layers}")


def model(encoder, inputs=""):
    return load(Path(net(encoder, inputs)))


def both(built, sounds):
    blocks = sounds.reshape(len(sounds), -1, built.shape.inputs)
    return [outputs_of(engine, blocks) for engine in (FloatEngine(built.graph), IntEngine(built.program))]


def sounds(decibels=0, length=1600):
    """Tones on and between bins, a sweep, white and falling noise, a square wave and a click."""
    t, noise = np.arange(length) / RATE, np.random.default_rng(0).normal(size=length)
    waves = [np.sin(2 * np.pi * hz * t) for hz in (61, 440, 1000, 3777)]
    waves += [signal.chirp(t, 50, t[-1], 3950), noise, np.cumsum(noise), signal.square(700 * t), 1.0 * (t == t[333])]
    return np.array([np.rint(wave / abs(wave).max() * 32767 * 10 ** (decibels / 20)) for wave in waves])


def test_the_float_spectrum_is_the_log_of_weighted_powers():
    np.save("w.npy", weights := np.random.default_rng(0).random((5, 65)))
    keys = "frame: 100, hop: 40, lag: 7, window: hamming, weights: w.npy, log: ln, offset: 0.01, coefficients: 3"
    x = sounds()[5]
    frames = np.pad(x / 32768, (67, 0))[40 * np.arange(40)[:, None] + np.arange(100)]
    powers = abs(fft.rfft(frames * signal.get_window("hamming", 100), 128)) ** 2
    expected = fft.dct(np.log(powers @ weights.T + 0.01), norm="ortho")[:, :3]
    in_float, in_int = both(model(f"{{type: spectrum, {keys}}}"), x[None])
    assert in_float[0] == pytest.approx(expected)
    assert in_int[0] == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("decibels", [0, -20, -40, -60])
@pytest.mark.parametrize(
    ("encoder", "within"), [(LOG_MEL, 50), (BANK, 40), (f"{{type: decimate, factor: 2}}, {LOG_MEL}", 50)]
)
def test_quiet_and_loud_sound_keep_their_levels(encoder, within, decibels):
    in_float, in_int = both(model(encoder), sounds(decibels))
    heard = in_float >= in_float.max(axis=2, keepdims=True) - within
    assert abs(in_int - in_float)[heard].max() < 0.25


def test_a_long_frame_of_a_few_counts_keeps_its_levels():
    in_float, in_int = both(model("{type: spectrum, frame: 2048, hop: 400, bands: 64, scale: htk}"), sounds(-90))
    assert abs(in_int - in_float)[in_float >= in_float.max(axis=2, keepdims=True) - 50].max() < 0.25


@pytest.mark.parametrize(
    ("decibels", "which", "expected"),
    [
        (0, 7, [11.6, 3.75, 0.15, -2.31, -4.7, -6.29, -8.06, -9.57]),
        (-30, 6, [-48.67, -54.44, -57.41, -58.26, -59.99, -63.92, -64.61, -64.68]),
        (-60, 4, [-98.83, -96.05, -96.47, -96.46, -95.84, -97.37, -95.78, -76.28]),
    ],
)
def test_the_mel_bands_are_librosa_s(decibels, which, expected):
    """Its `power_to_db(melspectrogram(..., center=False))` of the last frame, in release 0.11."""
    built = model("{type: spectrum, frame: 256, hop: 160, bands: 8, low: 50, high: 3500}")
    for got in both(built, sounds(decibels)):
        assert got[which, -1] == pytest.approx(expected, abs=0.05)


@pytest.mark.parametrize("size", [16, 32, 256, 4096])
def test_the_transform_is_the_fft_and_holds_its_worst_inputs(size):
    transform, angles = Fft(size), 2 * np.pi * np.outer([0, 1, size // 8, size // 2], np.arange(size)) / size
    samples = np.where(np.vstack([np.cos(angles), np.sin(angles)]) >= 0, 1, -1) * transform.sample_max
    bins = transform(samples)
    assert abs(bins).max() <= VALUE_MAX * 1.001
    assert abs(bins.astype(float).view(complex) - fft.rfft(samples) * transform.gain).max() < VALUE_MAX / 5000


def test_the_logarithm_never_falls_and_is_close():
    values = np.unique([*range(1, 70_000), *np.geomspace(1, 2**62, 5000).astype(np.int64), 2**62 - 1, 2**62])
    assert (np.diff(log2(values)) >= 0).all()
    assert abs(log2(values) / 1024 - np.log2(values)).max() < 0.0015


def test_a_filter_passes_its_centre_and_a_given_one_is_scipy_s():
    tone = np.rint(16384 * np.sin(2 * np.pi * 1010 * np.arange(1600) / RATE))[None]
    designed = model("{type: filterbank, hop: 400, bands: 3, scale: linear, low: 10, high: 2010}")
    assert both(designed, tone)[1][0, -1, 1] == pytest.approx(20 * np.log10(0.5 * 2 / np.pi), abs=0.05)
    np.save("sos.npy", sos := signal.butter(2, 0.1, output="sos"))
    expected = np.log10(abs(signal.sosfilt(sos, tone[0] / 32768)).reshape(-1, 80).mean(axis=1))
    for got in both(model("{type: filterbank, hop: 80, biquads: sos.npy, log: log10}"), tone):
        assert got.ravel() == pytest.approx(expected, abs=0.003)


def test_decimation_is_scipy_s_for_each_channel():
    axes = sounds(-24)[4:7].T
    in_float, in_int = both(model("{type: decimate, factor: 4}", "channels: 3, range: [-4096, 4095]"), axes[None])
    assert in_float[0] == pytest.approx(signal.decimate(axes, 4, ftype="fir", axis=0, zero_phase=False))
    assert abs(in_int - in_float).max() <= 0.5


@pytest.mark.parametrize(
    ("module", "keys"),
    [
        ("Spectrum", {"frame": 50, "hop": 80, "lag": 3, "bands": 6, "coefficients": 4}),
        ("Filterbank", {"hop": 80, "bands": 5, "q": 4, "scale": "htk"}),
        ("Decimate", {"factor": 4, "taps": [0.5, 0.25, -0.1]}),
    ],
)
def test_a_pytorch_module_is_its_entry(module, keys):
    torch, nn = pytest.importorskip("torch"), pytest.importorskip("ntc.nn")
    front, axes = getattr(nn, module)(RATE, **keys), sounds()[4:7].T[None]
    expected = both(model(front.entry, "channels: 3"), axes)[0] / (32768 if module == "Decimate" else 1)
    assert front(torch.tensor(axes / 32768)).numpy() == pytest.approx(expected, abs=1e-6)
    alone = front(torch.tensor(axes[..., 0] / 32768)).numpy()
    assert alone.ravel() == pytest.approx(expected[..., : expected.shape[2] // 3].ravel(), abs=1e-6)


@pytest.mark.parametrize(
    ("encoder", "inputs"),
    [
        (f"{LOG_MEL}, {{type: normalise, mean: -40, std: 20}}", ""),
        (
            "{type: spectrum, frame: 100, hop: 30, lag: 5, window: rectangular, bands: 7, scale: linear, offset: 1e-6, "
            "coefficients: 5, full_scale: 2048}, {type: delta, threshold: 3, against: previous}",
            "channels: 3, range: [0, 4095]",
        ),
        ("{type: decimate, factor: 3, taps: 9}, {type: spectrum, frame: 16, hop: 20}", "channels: 2"),
        ("{type: filterbank, hop: 7, bands: 4, full_scale: 1}", "channels: 2, kind: analog, range: [-8, 8]"),
    ],
)
def test_the_c_is_exact(encoder, inputs):
    built = model(encoder, inputs)
    probes = hard_inputs(built.graph, steps=8)
    probes = np.concatenate([probes, np.floor(probes[1:2] / 4.0 ** np.arange(2, 10)[:, None])])  # it fades
    audit(generated(built.program)[1])
    assert_exact_everywhere(built.program, probes)
    assert_clean_under_sanitizers(built.program, probes)


@pytest.mark.parametrize("core", ["cortex-m0plus", "cortex-m4", "cortex-m55"])
@pytest.mark.parametrize(
    "encoder",
    [
        "{type: spectrum, frame: 64, hop: 32, bands: 6}, {type: normalise, mean: -40, std: 20}",
        "{type: decimate, factor: 2}, {type: filterbank, hop: 8, bands: 3}, "
        "{type: delta, against: tracking, threshold: 3}",
    ],
)
def test_extreme_sound_is_exact_and_within_the_bound(encoder, core):
    built = model(encoder)
    n = np.arange(4 * built.shape.inputs).reshape(4, -1)
    probes = np.array([0 * n - 32768, 0 * n, n % 2, *(np.where(n // half % 2, 32767, -32768) for half in (1, 4))])
    context, library = generated(built.program, core)
    elf = firmware.link(context, library)
    if core == "cortex-m55":  # it has no model of its cycles
        with tool(qemu.PROGRAM) and on_qemu(built.program, default_board(context.target).qemu, elf) as board:
            assert compare_exactly(board, probes).ok
        return
    with on_virtual_board(built.program, core, elf) as board:
        assert compare_exactly(board, probes).ok
    assert max(board.cycles) <= cycle_bound(context, library, elf).cycles


def test_a_step_takes_int16_and_has_a_period_and_a_bound_but_no_certificate():
    np.savez("data.npz", inputs=sounds(-20).reshape(9, -1, 160))
    built = model(LOG_MEL)
    assert built.program.input.format.dtype == np.int16
    assert built.program.input_layout.sampling.period * 1000 == 20
    assert cli_json("check", "net.yaml", "--data", "data.npz")["bit_exact"]
    context, library = generated(built.program)
    assert cycle_bound(context, library, firmware.link(context, library)).cycles < 18_000
    assert "no bound on how a framework rounds" in cli("certify", "net.yaml", "--data", "data.npz").output


@pytest.mark.parametrize(
    ("encoder", "inputs", "message"),
    [
        ("{type: spectrum, frame: 400, fft: 400, hop: 160}", "", "a power of two, and at least 512"),
        ("{type: spectrum, frame: 32, hop: 16, bands: 60}", "", "falls between two bins"),
        ("{type: spectrum, frame: 32, hop: 16, bands: 4, high: 5000}", "", "at most 4000 Hz"),
        ("{type: spectrum, frame: 32, hop: 16, window: han}", "", "one of hann"),
        ("{type: spectrum, frame: 32, hop: 16, weights: [[1, 2]]}", "", "must be [bands, 17]"),
        (LOG_MEL, "range: [0, 4095]", "state `full_scale`"),
        (LOG_MEL, "size: 256", "so the size is 160"),
        (f"{LOG_MEL}, {{type: decimate, factor: 2}}", "", "cannot follow a spectrum"),
        ("{type: filterbank, hop: 8, biquads: [1, 0, 0, 1, -2, 1]}", "", "unstable"),
        ("{type: filterbank, hop: 8, bands: 2, high: 10}", "", "put a `decimate` in front"),
        ("{type: normalise}", "size: 2, kind: pcm", "use `kind: integer`"),
    ],
)
def test_refusals(encoder, inputs, message):
    assert message in refusal("compile", net(encoder, inputs))


def test_floats_of_full_scale_1_are_not_taken_for_16_bit_samples():
    np.savez("data.npz", inputs=sounds().reshape(9, -1, 160) / 32768)
    assert "multiply it by 32768" in refusal("run", net(LOG_MEL), "--data", "data.npz")
