"""A million labels, class by class, in the generated C, beside the same statistics in one batch of float64."""

import numpy as np
from compiled import in_c, model_of, print_head, print_row

from ntc.ops.classifier.arithmetic import MEAN_BITS, ROOT_BITS
from ntc.ops.classifier.triangle import unpacked

CLASSES, FEATURES, LABELS_A_CLASS, ASKED = 16, 12, 62_500, 4000
RIDGE, REACH = 0.02, 16
SAME_CLASS_MIN = 0.995


def report() -> bool:
    random = np.random.default_rng(0)
    # Two features are alike and one is silent, so only the ridge keeps the covariance from being singular.
    mixing = random.normal(size=(FEATURES, FEATURES)) / np.sqrt(FEATURES)
    mixing[:, 1], mixing[:, 2] = mixing[:, 0], 0
    centres = 1.2 * random.normal(size=(CLASSES, FEATURES)) @ mixing
    labels = np.append(np.arange(CLASSES).repeat(LABELS_A_CLASS), random.integers(CLASSES, size=ASKED))
    inputs = centres[labels] + random.normal(size=(len(labels), FEATURES)) @ mixing

    head = {"name": "head", "type": "classifier", "classes": CLASSES, "spread": 1, "ridge": RIDGE}
    engine = in_c(model_of(input={"size": FEATURES, "range": [-REACH, REACH]}, layers=[head]))
    engine.reset()
    for features, label in zip(inputs[:-ASKED, None], labels[:-ASKED], strict=True):
        engine.step(features)
        engine.learn(label)
    given = np.array([engine.step(features)[0].argmax() for features in inputs[-ASKED:, None]])

    taught = inputs[:-ASKED].reshape(CLASSES, -1, FEATURES)
    means = taught.mean(axis=1)
    covariance = np.cov((taught - means[:, None]).reshape(-1, FEATURES).T) + RIDGE * np.eye(FEATURES)
    weights = np.linalg.solve(covariance, means.T)
    expected = (inputs[-ASKED:] @ weights - (weights.T * means).sum(axis=1) / 2).argmax(axis=1)

    state = engine.state()["head"]
    root = unpacked(state)[0] / 2**ROOT_BITS
    errors = abs(state["means"][0] / 2**MEAN_BITS - means.ravel()).max(), abs(root.T @ root - covariance).max()
    right, same = [np.mean(classes == labels[-ASKED:]) for classes in (given, expected)], np.mean(given == expected)
    print_head("Right, C", "Right, float64", "Same class", "Worst mean", "Worst covariance", "Clipped")
    print_row(*(f"{share:.2%}" for share in (*right, same)), *(f"{error:.1e}" for error in errors), engine.clipped())
    return bool(same >= SAME_CLASS_MIN and not engine.clipped() and not engine.flags().any())
