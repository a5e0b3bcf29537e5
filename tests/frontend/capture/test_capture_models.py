"""What a captured module costs on a chip."""

import runpy

import ntc
from capture_helpers import _seeded, linear, network, refusal, snn, spikes, torch  # noqa: F401
from helpers import SIM, shared


def published(name):
    script = runpy.run_path(str(shared("models") / f"{name}.py"))
    return script["build"](), script["CAPTURE"]


def test_a_delay_for_each_synapse_takes_little_memory():
    built, options = published("synaptic_delays")
    ntc.capture(*built, **options)
    result = ntc.compile("net.yaml")
    assert result["ram_bytes"] <= 4_000 and result["flash_bytes"] <= 15_000


def test_a_batch_norm_for_each_step_is_refused_by_name():
    built, options = published("bntt")
    assert "(BatchNorm1d) has other operands, weights or constants at step" in refusal(*built, **options)


def test_a_plain_lif_costs_the_cycles_of_snntorchs():
    def plain(self, x):
        v, z, outputs = 0, 0, []
        for frame in x:
            v = 0.875 * v + self.fc(frame) - z
            outputs.append(z := (v > 1).float())
        return torch.stack(outputs)

    def theirs(self, x):
        return torch.stack([self.lif(self.fc(frame)) for frame in x])

    fc, sample, cycles = linear(32, 24), spikes(12, 3, 32), []
    for module in (network(plain, fc=fc), network(theirs, fc=fc, lif=snn.Leaky(0.875, init_hidden=True))):
        ntc.capture(module, sample, f"{len(cycles)}.yaml", axes="steps,batch")
        cycles.append(ntc.hil(f"{len(cycles)}.yaml", port=SIM)["cycles"]["mean"])
    assert cycles[0] == cycles[1]
