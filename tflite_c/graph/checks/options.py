"""Checks of option values that kernels divide by, loop over or switch on."""

from __future__ import annotations

import math

from ..structure import Options

_STEP = range(1, 2**16)  # kernels multiply by these, or keep them in 16 bits
_POSITIVE = range(1, 2**31)
_AXIS = range(-32, 33)
_RANGES = {
    **dict.fromkeys(("stride_w", "stride_h", "stride_d", "block_size", "rank"), _STEP),
    **dict.fromkeys(("dilation_w_factor", "dilation_h_factor", "dilation_d_factor"), _STEP),
    **dict.fromkeys(("filter_width", "filter_height", "num_splits", "values_count"), _POSITIVE),
    **dict.fromkeys(("axis", "batch_dims", "seq_dim", "batch_dim"), _AXIS),
    **dict.fromkeys(("padding", "weights_format", "kernel_type", "mode"), range(2)),
    "fused_activation_function": range(6),
    "depth_multiplier": range(2**31),  # 0 leaves it to the shapes
    "radius": range(2**30),
}
_POOL_RANGES = _RANGES | dict.fromkeys(("stride_w", "stride_h"), range(1, 2**30))


def options_problem(options: Options) -> str | None:
    ranges = _POOL_RANGES if "filter_width" in options else _RANGES
    for name, value in options.items():
        # StableHLO's operators have lists by some of these names.
        if name in ranges and isinstance(value, int) and value not in ranges[name]:
            return f"has the option {name} = {value}, or lacks its options"
        if isinstance(value, float) and math.isnan(value):
            return f"has the option {name} = NaN"
    return None
