"""A linear classifier that keeps the statistics of all its labels, so that their order does not matter."""

from ntc.ops.classifier.spec import ClassifierSpec

__all__ = ["ClassifierSpec"]
