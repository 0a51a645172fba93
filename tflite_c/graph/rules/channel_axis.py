"""A vector's channels lie along axis 0. Converters of 2019 gave a bias the axis of its filter."""

from __future__ import annotations

from ..structure import TensorInfo
from .engine import Rule
from .site import Site


def _mislabelled(site: Site) -> list[TensorInfo]:
    tensors = [site.tensors[index] for index in site.node.inputs if index >= 0]
    return [tensor for tensor in tensors if len(tensor.shape) == 1 and tensor.channels[1]]


def _relabel(site: Site) -> None:
    for tensor in site.match:
        site.update_tensor(tensor.index, quantization=tensor.quantization._replace(axis=0))
    site.add_node(site.node)


_WITH_BIAS = ("CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV")
RULE = Rule("channel_axis", (*_WITH_BIAS, "DEQUANTIZE"), _mislabelled, _relabel)
