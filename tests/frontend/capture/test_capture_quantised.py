"""Modules that were trained with quantised weights keep the codes that their quantisers give."""

from pathlib import Path

import numpy as np
import pytest

import ntc
from capture_helpers import BATCH, STEPS, Lazy, _seeded, network, nn, snn, torch  # noqa: F401
from ntc.errors import NtcError
from ntc.frontend.load import load

ao, qat, brevitas = Lazy("torch.ao.quantization"), Lazy("torch.ao.nn.qat"), Lazy("brevitas.nn")


def fake_quantised(per_channel):
    observer = ao.MovingAveragePerChannelMinMaxObserver if per_channel else ao.MovingAverageMinMaxObserver
    scheme = torch.per_channel_symmetric if per_channel else torch.per_tensor_symmetric
    weight = ao.FakeQuantize.with_args(observer=observer, quant_min=-8, quant_max=7, dtype=torch.qint8, qscheme=scheme)
    layer = qat.Linear(12, 6, qconfig=ao.QConfig(activation=nn.Identity, weight=weight))
    return layer, lambda: layer.weight_fake_quant(layer.weight)


def of_brevitas(per_channel):
    layer = brevitas.QuantLinear(12, 6, weight_bit_width=4, weight_scaling_per_output_channel=per_channel)
    return layer, lambda: layer.quant_weight().value


def captured(layer):
    def forward(self, x):
        v, spikes = self.lif.reset_mem(), []
        for frame in x:
            z, v = self.lif(self.fc(frame), v)
            spikes.append(z)
        return torch.stack(spikes)

    module, sample = network(forward, fc=layer, lif=snn.Leaky(0.9, threshold=0.3)), torch.rand(STEPS, BATCH, 12).round()
    module(sample)
    ntc.capture(module.eval(), sample, weights=4)
    return load(Path("net.yaml")).program.layers[1]


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize("quantised", [fake_quantised, of_brevitas])
def test_four_bit_weights_are_kept(quantised, per_channel):
    layer, weights = quantised(per_channel)
    found = captured(layer)
    kept = found.synapses[0].as_reals(2.0**found.exponent).weights
    assert np.allclose(kept, weights().detach().numpy(), rtol=1e-5, atol=0)
    assert not np.allclose(kept, layer.weight.detach().numpy(), rtol=1e-2, atol=0)


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")
def test_quantised_activations_are_refused_by_name():
    layers = nn.Sequential(nn.Linear(12, 6))
    layers.qconfig = ao.get_default_qat_qconfig("x86")
    with pytest.raises(NtcError, match="activation_post_process"):
        captured(ao.prepare_qat(layers.train()))
