"""op(x) = narrow(op(widen(x))), for the types and layouts that floats.py leaves as they are."""

from __future__ import annotations

from ...dtypes import FLOAT16, FLOAT32, INT8, INT32, UINT8
from ...errors import ModelError
from ..structure import TensorInfo
from .floats import float_input, float_node, is_quantized, run_in_float
from .site import Site

_TAKE_MISLABELLED_BYTES = ("FULLY_CONNECTED", "CONV_2D", "EMBEDDING_LOOKUP")


def run_in_float32(site: Site) -> None:
    """As `run_in_float`, but float16 operands are widened too, and sparse ones made dense."""
    node, result = site.node, site.output()
    if not (result.element in (FLOAT32, FLOAT16) or is_quantized(result)):
        raise ModelError(
            f"No kernel is known to compute node {node.origin} ({node.name}) rightly with these "
            f"types and a result of {result.element}. Convert the model with other types."
        )
    if node.name == "DEQUANTIZE" and result.element is FLOAT32:
        run_in_float(site)
        return
    inputs = [_wide_input(site, position) for position in range(len(node.inputs))]
    wide = result.index if result.element is FLOAT32 else site.tensor(result.index, element=FLOAT32)
    if node.name == "DEQUANTIZE":
        (wide,) = inputs
    else:
        site.add_node(float_node(node, inputs, [wide]))
    if wide != result.index:
        site.add("CAST" if result.element is FLOAT16 else "QUANTIZE", [wide], result.index)


def run_in_int32(site: Site) -> None:
    """For a node on small integers without a scale. Its result wraps around, as NumPy's does."""
    node, result = site.node, site.output()
    inputs = [
        site.add("CAST", [i], site.tensor(i, element=INT32))
        if site.tensors[i].dtype.itemsize < 4
        else i
        for i in node.inputs
    ]
    wide = site.tensor(result.index, element=INT32)
    site.add_node(float_node(node, inputs, [wide]))
    site.add("CAST", [wide], result.index)


def _wide_input(site: Site, position: int) -> int:
    tensor = site.input(position)
    if tensor is None:
        return -1
    if tensor.element is FLOAT16 and not tensor.is_constant:
        return site.add("CAST", [tensor.index], site.tensor(tensor.index, element=FLOAT32))
    if tensor.element is FLOAT32 and tensor.sparsity:
        return site.constant(tensor.value())
    if position == 1 and _is_mislabelled(site, tensor) and tensor.quantization:
        scales = tensor.quantization.scales.reshape(-1, *[1] * (len(tensor.shape) - 1))
        return site.constant(tensor.value().view(INT8.dtype) * scales)
    is_bias = site.node.name.startswith("CONV_3D") and tensor.dtype.kind == "i" and position > 1
    if is_bias and tensor.is_constant and tensor.quantization:
        return site.constant(tensor.value() * tensor.quantization.scales.astype(float))
    return float_input(site, position)


def _is_mislabelled(site: Site, weights: TensorInfo) -> bool:
    """Converters of 2018 stored the signed weights of a float node as uint8."""
    quantization = weights.quantization
    return (
        site.node.name in _TAKE_MISLABELLED_BYTES
        and weights.element is UINT8
        and site.output().dtype.kind == "f"
        and weights.is_constant
        and bool(quantization and not (quantization.axis or quantization.zero_points.any()))
    )
