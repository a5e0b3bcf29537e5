"""`class` in net.yaml: how the outputs over a sample decide its class."""

from pathlib import Path

import numpy as np
import pytest

import ntc

# Each rule picks another output: the sum 0, the peak 1, the last step 2, and the softmaxes 3.
SAMPLE = [[9, 0, 0, 0], [9, 12, 0, 0], [0, 0, 0, 3], [0, 0, 0, 3], [0, 0, 0, 3], [0, 0, 1, 0]]


def passing_on(rule, inputs, **arrays):
    """A net.yaml whose outputs are its inputs."""
    inputs = np.asarray(inputs, np.float32)
    np.savez("data.npz", inputs=inputs, **arrays)
    np.save("eye.npy", np.eye(inputs.shape[2]))
    Path("net.yaml").write_text(
        f"data: data.npz\nclass: {rule}\nlayers: [{{name: out, type: li, weights: eye.npy, decay: 0}}]\n"
    )
    return "net.yaml"


@pytest.mark.parametrize("engine", ["float", "int", "c"])
@pytest.mark.parametrize(
    ("rule", "wanted"),
    [("sum", 0), ("max", 1), ("Last", 2), ("{by: softmax}", 3), ("{skip: 1}", 1), ("{by: max, skip: 2}", 3)],
)
def test_run_follows_the_rule(rule, wanted, engine):
    result = ntc.run(passing_on(rule, [SAMPLE], labels=[wanted]), engine=engine)
    assert (result["classes"].tolist(), result["accuracy"]) == ([wanted], 1)


@pytest.mark.parametrize(("rule", "message"), [("peak", "by cannot be 'peak'"), ("{skp: 1}", "did you mean 'skip'")])
def test_a_wrong_rule_is_named(rule, message):
    with pytest.raises(ntc.NtcError, match=f"net.yaml:2:.*{message}"):
        ntc.run(passing_on(rule, [SAMPLE]))
