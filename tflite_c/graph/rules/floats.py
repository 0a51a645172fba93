"""op(q) = QUANTIZE(op(DEQUANTIZE(q))), for any operator. Constants are dequantized at load time."""

from __future__ import annotations

import numpy as np

from ...dtypes import FLOAT16, FLOAT32, Array, Shape
from ...errors import ModelError
from ...quantization import Quantization
from ..structure import Blockwise, Node, TensorInfo
from .site import Site

# The positions of the data, the weights and the bias.
WEIGHTED = {
    "CONV_2D": (0, 1, 2),
    "DEPTHWISE_CONV_2D": (0, 1, 2),
    "FULLY_CONNECTED": (0, 1, 2),
    "TRANSPOSE_CONV": (2, 1, 3),
}
_FIRST_VERSIONS = {"BROADCAST_TO": 2}
_QUANTIZED_OPTIONS = ("quantized_bias_type", "asymmetric_quantize_inputs")


def is_quantized(tensor: TensorInfo) -> bool:
    """Whether integers stand for real numbers here. Wider ones do only as a bias."""
    narrow = tensor.dtype.kind in "iu" and tensor.dtype.itemsize <= 2
    return narrow and (tensor.is_quantized or tensor.blockwise is not None)


def has_float_range(tensor: TensorInfo) -> bool:
    """Whether a tensor has one scale, with which float32 holds its values and their products."""
    quantization = tensor.quantization
    return bool(quantization and not quantization.per_channel and 1e-18 < quantization.scale < 1e12)


def real_key(index: int) -> object:
    """Where `Site.notes` has the float tensor that stands for a quantized one."""
    return "real", index


def real_value(site: Site, index: int) -> Array | None:
    """The real values of a constant, or of a DEQUANTIZE of one."""
    dequantize = site.producer(index, "DEQUANTIZE")
    tensor = site.tensors[dequantize.inputs[0] if dequantize else index]
    if tensor.is_constant and (tensor.dtype.kind == "f" or is_quantized(tensor)):
        return _real(site, tensor).reshape(tensor.shape)
    return None


def run_in_float(site: Site) -> None:
    """Replace a node by its float32 form. Its inputs and outputs keep their types."""
    node = site.node
    if node.name == "DEQUANTIZE":
        _fold_dequantize(site)
        return
    inputs = [float_input(site, position) for position in range(len(node.inputs))]
    if node.name == "QUANTIZE":
        site.add("QUANTIZE", inputs, node.outputs[0])
        return
    outputs = [
        site.tensor(index, element=FLOAT32) if is_quantized(site.tensors[index]) else index
        for index in node.outputs
    ]
    site.add_node(float_node(node, inputs, outputs))
    for real, stored in zip(outputs, node.outputs, strict=True):
        if real != stored:
            site.add("QUANTIZE", [real], stored)


def fold_densify(site: Site) -> None:
    """Replace DENSIFY of a sparse constant by the dense constant."""
    source, result = site.operand(), site.output()
    if source.is_constant and source.element is result.element:
        data = site.shared_bytes(source, "dense", lambda: source.element.encode(source.value()))
        site.update_tensor(result.index, shape=source.shape, data=data)
    else:
        site.add_node(site.node)


def float_node(node: Node, inputs: list[int], outputs: list[int]) -> Node:
    """A node on other tensors, without the version and options of its quantized form."""
    reset = {name: 0 for name in _QUANTIZED_OPTIONS if node.options.get(name)}
    return node.replace(
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        version=_FIRST_VERSIONS.get(node.name, 1),
        options=node.options.replace(**reset) if reset else node.options,
    )


def float_input(site: Site, position: int) -> int:
    """An input's real values. One that is not quantized, such as a shape, stays as it is."""
    tensor = site.input(position)
    if tensor is None:
        return -1
    positions = WEIGHTED.get(site.node.name)
    if positions and position == positions[2] and tensor.dtype.kind == "i":
        return _float_bias(site, tensor, *map(site.operand, positions[:2]))
    if tensor.is_constant and (is_quantized(tensor) or tensor.element is FLOAT16):
        return _float_constant(site, tensor)
    if not is_quantized(tensor):
        return tensor.index
    _require_affine(site, tensor)
    # A pass goes in running order, so a DEQUANTIZE that it has added comes before this node.
    real: int | None = site.notes.get(real_key(tensor.index))
    if real is None or real not in site.subgraph.producers:
        real = site.add("DEQUANTIZE", [tensor.index], site.tensor(tensor.index, element=FLOAT32))
        site.notes[real_key(tensor.index)] = real
    return real


def _require_affine(site: Site, tensor: TensorInfo) -> None:
    if tensor.blockwise:
        raise ModelError(
            f"Tensor {tensor.index} ({tensor.name!r}) is quantized blockwise and feeds "
            f"{site.node.name!r}, but it is not a constant, and no kernel computes that. "
            "Quantize it per tensor instead."
        )


def _fold_dequantize(site: Site) -> None:
    source, result = site.operand(), site.output()
    if densify := site.producer(source.index, "DENSIFY"):
        sparse = site.tensors[densify.inputs[0]]
        if sparse.is_constant and sparse.element is source.element:
            source = sparse.replace(quantization=source.quantization)
    is_known = source.is_constant and (is_quantized(source) or source.element is FLOAT16)
    if is_known and result.element is FLOAT32:
        site.update_tensor(result.index, shape=source.shape, data=_real_bytes(site, source))
    else:
        _require_affine(site, source)
        site.add_node(site.node)


def _float_bias(site: Site, bias: TensorInfo, data: TensorInfo, weights: TensorInfo) -> int:
    """The kernels add a bias to the integer sums, whatever scale the file declares for it."""
    if data.quantization and weights.quantization:
        scales = data.quantization.scales[0].astype(np.float64) * weights.quantization.scales
    else:
        scales = bias.quantization.scales if bias.quantization else np.ones(1)
    if bias.is_constant:
        return site.constant(bias.value().reshape(-1) * scales.astype(np.float64))
    whole = site.add("CAST", [bias.index], site.tensor(bias.index, element=FLOAT32))
    return site.add("MUL", [whole, site.constant(scales)], site.tensor(whole))


def _float_constant(site: Site, tensor: TensorInfo) -> int:
    data = _real_bytes(site, tensor)
    return site.subgraph.adopt(TensorInfo(-1, tensor.name, tensor.shape, (), FLOAT32, data))


def _real_bytes(site: Site, tensor: TensorInfo) -> Array:
    key: object = None
    if blocks := tensor.blockwise:
        key = blocks[2:], tensor.shape, *(id(site.tensors[i].data) for i in blocks[:2] if i >= 0)
    elif quantization := tensor.quantization:
        key = quantization.scales.tobytes(), quantization.zero_points.tobytes(), quantization.axis
    return site.shared_bytes(tensor, ("real", key), lambda: FLOAT32.encode(_real(site, tensor)))


def _per_element(per_block: Array, blocks: Blockwise, shape: Shape) -> Array:
    """Shaped to broadcast against the tensor or, if it has no block shape, its rows of blocks."""
    if not blocks.block_shape:
        return per_block.reshape(-1, 1)
    owners = (np.arange(n) // length for n, length in zip(shape, blocks.block_shape, strict=True))
    return per_block.reshape(blocks.counts(shape))[np.ix_(*owners)]


def _real(site: Site, tensor: TensorInfo) -> Array:
    """In float32 and in place, since weights can be large. Only the product rounds."""
    values = tensor.value().astype(np.float32)
    if blocks := tensor.blockwise:
        scales, zero_points = (
            _per_element(site.tensors[index].value(), blocks, tensor.shape)
            if index >= 0
            else np.zeros(1)
            for index in blocks[:2]
        )
        values = values if blocks.block_shape else values.reshape(-1, blocks.block_size)
    elif is_quantized(tensor) and (quantization := tensor.quantization):
        scales, zero_points = _along_axis(quantization, values.ndim)
    else:
        return values
    with np.errstate(all="ignore"):
        if zero_points.any():
            values -= zero_points.astype(np.float32)
        values *= scales.astype(np.float32)
    return values


def _along_axis(quantization: Quantization, rank: int) -> tuple[Array, Array]:
    scales, zero_points, axis = quantization
    shape = (-1,) + (1,) * (rank - axis - 1) if quantization.per_channel else ()
    return scales.reshape(shape), zero_points.reshape(shape)
