"""Streaming estimators: small operators that learn a linear law from a device's own samples."""

from ntc.ops.estimators.constant import ConstantSpec
from ntc.ops.estimators.lags import LagsSpec, PickSpec
from ntc.ops.estimators.ridge_spec import RidgeSpec
from ntc.ops.estimators.smooth import SmoothSpec

__all__ = ["ConstantSpec", "LagsSpec", "PickSpec", "RidgeSpec", "SmoothSpec"]
