"""For each known fault of an engine, a small model that meets it, and the right answer."""

import numpy as np

from support import weighted
from support.fault_checks import BOTH, FAULTS, NEW, OLD, fault

__all__ = ["FAULTS"]  # complete once this module has run


def normal(*shape):
    return np.random.default_rng(shape).normal(size=shape).astype(np.float32)


def steps(*shape):
    return np.random.default_rng(shape).integers(-127, 128, shape, np.int8)


def int8(model, shape, scale, zero_point=0):
    return model.tensor(None, shape, "int8", scale=scale, zero_point=zero_point)


# Weights


@fault("forms", BOTH)
def depthwise_with_one_scale(m):
    x, w = normal(1, 2, 2, 16), steps(1, 1, 1, 16)
    operands = [m.input("x", x.shape), m.constant(w, scale=0.01), m.constant(np.zeros(16, "f"))]
    m.op("DEPTHWISE_CONV_2D", operands)
    return 0.02, ([x], x * w * 0.01)


@fault("forms", BOTH)
def dense_from_int8_to_int16(m):
    x, w = steps(1, 20), steps(3, 20)
    operands = [m.input("x", x.shape, "int8", scale=0.1), m.constant(w, scale=0.01), -1]
    m.op("FULLY_CONNECTED", operands, m.tensor("y", [1, 3], "int16", scale=0.01))
    return 1, ([x], x @ w.T.astype(float) / 10)


@fault("forms", OLD)
def embedding_with_row_scales(m):
    table, scales = steps(3, 8), np.float32([0.5, 0.25, 2])
    operands = [m.input("rows", [2], "int32"), m.constant(table, scale=scales)]
    m.op("EMBEDDING_LOOKUP", operands, m.tensor("y", [2, 8]))
    return 0, ([np.int32([2, 1])], (table * scales[:, None])[[2, 1]])


@fault("equal_scales", OLD, xnnpack=False)
def convolution_with_equal_channel_scales(m):
    weights = m.constant(np.ones((2, 1, 1, 2), np.int8), scale=[0.5, 0.5])
    m.op("CONV_2D", [m.input("x", [1, 1, 1, 2]), weights, m.constant([0.0, 0.0])], version=5)
    return 0.01, ([np.ones((1, 1, 1, 2))], np.ones((1, 1, 1, 2)))


@fault("hybrid_groups", BOTH, xnnpack=False)
def grouped_convolution_with_one_scale(m):
    x, w = normal(1, 3, 3, 8), steps(6, 2, 2, 4)
    operands = [m.input("x", x.shape), m.constant(w, scale=0.01), m.constant(np.zeros(6, "f"))]
    m.op("CONV_2D", operands, [1, 2, 2, 6], padding="VALID")
    return 0.1, ([x], weighted.COMPUTE["CONV_2D"](x, w * 0.01, {}))


@fault("hybrid_batches", BOTH, xnnpack=False)
def product_with_two_batch_axes(m):
    x, w = normal(2, 3, 4, 8), steps(3, 8, 5)
    source = m.input("x", [1, 3, 4, 8], signature=[-1, 3, 4, 8])
    m.op("BATCH_MATMUL", [source, m.constant(w, scale=0.01)], [1, 3, 4, 5])
    return 0.05, ([x], x @ w * 0.01)


@fault("lowest_byte", BOTH, xnnpack=False)
def dense_with_a_weight_of_minus_128(m):
    x, w = -np.ones((1, 32), "f"), np.full((4, 32), -128, np.int8)
    m.op("FULLY_CONNECTED", [m.input("x", x.shape), m.constant(w, scale=0.01), -1], [1, 4])
    return 0.01, ([x], x @ w.T * 0.01)


@fault("int16_sums", BOTH)
def int16_dense_without_bias(m):
    x, w = np.full((1, 1024), 30000, np.int16), np.int8([[100], [10]]).repeat(1024, 1)
    operands = [m.input("x", x.shape, "int16", scale=1e-4), m.constant(w, scale=0.01), -1]
    m.op("FULLY_CONNECTED", operands, m.tensor("y", [1, 2], "int16", scale=0.1))
    return 1, ([x], [[30720, 3072]])


@fault("unpacked_outputs", BOTH)
def dequantized_constant_as_an_output(m):
    w = normal(4).astype(np.float16)
    wide = m.op("DEQUANTIZE", [m.constant(w)], m.tensor("w", [4]))
    m.output(wide, m.op("ADD", [m.input("x", [4]), wide]))
    return 0, ([normal(4)], w)


# Scales


@fault("extreme_gain", BOTH)
def convolution_with_an_extreme_scale(m):
    x, w = np.int8([-3, 0, 2, 100]).reshape(1, 2, 2, 1), np.ones((1, 1, 1, 1), np.int8)
    operands = [m.input("x", x.shape, "int8", scale=0.004), m.constant(w, scale=0.004)]
    m.op("CONV_2D", [*operands, m.constant([0], scale=1.6e-5)], int8(m, x.shape, 1e-9))
    return 0, ([x], np.reshape([-128, 0, 127, 127], x.shape))


@fault("wrapped_steps", BOTH)
def int16_requantized_to_a_tiny_scale(m):
    x = np.int16([-30000, -5000, 0, 5000, 30000])
    m.op("QUANTIZE", [m.input("x", [5], "int16", scale=1)], m.tensor("y", [5], "int16", scale=1e-6))
    return 0, ([x], [-32768, -32768, 0, 32767, 32767])


@fault("ignored_scales", BOTH)
def maximum_of_unlike_scales(m):
    floor = m.constant(np.int8([100]), scale=0.01)
    m.op("MAXIMUM", [m.input("x", [2], "int8", scale=0.1), floor])
    return 0, ([np.int8([-5, 50])], [10, 50])


@fault("ignored_scales", BOTH)
def reshape_to_another_scale(m):
    m.op("RESHAPE", [m.input("x", [2], "int8", scale=0.1), m.constant([2])], int8(m, [2], 0.2, 3))
    return 0, ([np.int8([-4, 50])], [1, 28])


@fault("ignored_scales", NEW)
def negation_with_a_zero_point(m):
    m.op("NEG", [m.input("x", [2], "int8", scale=0.1, zero_point=10)])
    return 0, ([np.int8([10, 30])], [10, -10])


@fault("int16_comparisons", OLD)
def comparison_of_unlike_int16(m):
    operands = [m.input(None, [2], "int16", scale=scale) for scale in (0.5, 0.01)]
    m.op("LESS", operands, m.tensor("y", [2], "bool"))
    return 0, ([np.int16([10, 10]), np.int16([100, 1000])], [False, True])


@fault("int16_slopes", NEW)
def prelu_with_int16_slopes(m):
    slopes = m.constant(np.int16([5000, 2500]), scale=1e-4)
    m.op("PRELU", [m.input("x", [2], "int16", scale=0.01), slopes])
    return 1, ([np.int16([-1000, -1000])], [-500, -250])


@fault("quantized_division", OLD)
def division_of_small_steps(m):
    x, y = np.mgrid[120:140, 131:200:4].reshape(2, -1).astype(np.uint8)
    m.op("DIV", [m.input(None, x.shape, "uint8", scale=0.05, zero_point=130) for _ in "xy"])
    return 1, ([x, y], ((x - 130.0) / (y - 130.0) / 0.05 + 130).clip(0, 255))


@fault("plain_integers", BOTH)
def int16_difference_without_a_scale(m):
    m.op("SUB", [m.input("x", [3], "int16"), m.constant(np.int16([1]))], pot_scale_int16=True)
    return 0, ([np.int16([0, 7, -32768])], [-1, 6, 32767])


@fault("plain_integers", BOTH)
def int8_sum_without_a_scale(m):
    m.op("SUM", [m.input("x", [1, 3], "int8"), m.constant([1])], [1])
    return 0, ([np.int8([[1, 20, -3]])], [18])


@fault("many_axes", OLD)
def int8_mean_over_five_axes(m):
    x = steps(1, 2, 2, 2, 2)
    operands = [m.input("x", x.shape, "int8", scale=0.02), m.constant(range(5), "int32")]
    m.op("MEAN", operands, [1] * 5, keep_dims=True)
    return 1, ([x], x.mean(keepdims=True))


@fault("mean_scales", OLD)
def int8_mean_on_a_far_finer_scale(m):
    operands = [m.input("x", [1, 2, 2, 1], "int8", scale=1), m.constant([1, 2])]
    m.op("MEAN", operands, int8(m, [1, 1, 1, 1], 1 / 400), keep_dims=True)
    return 0, ([np.int8([0, 1, 0, 0]).reshape(1, 2, 2, 1)], [[[[100]]]])


@fault("unusual_range", BOTH)
def int8_sigmoid_on_a_scale_of_its_own(m):
    m.op("LOGISTIC", [m.input("x", [3], "int8", scale=0.1)], int8(m, [3], 0.01))
    return 0, ([np.int8([-100, 0, 100])], [0, 50, 100])


# Floats


@fault("fused_tanh", BOTH)
def dense_with_a_fused_tanh(m):
    x, w = normal(2, 5), normal(3, 5)
    operands = [m.input("x", x.shape), m.constant(w), -1]
    m.op("FULLY_CONNECTED", operands, [2, 3], fused_activation_function="TANH")
    return 1e-5, ([x], np.tanh(x @ w.T))


@fault("transposed_left", OLD)
def transposed_left_and_broadcast_right(m):
    x, y = normal(2, 4, 3), normal(1, 4, 5)
    m.op("BATCH_MATMUL", [m.input("x", x.shape), m.input("y", y.shape)], [2, 3, 5], adj_x=True)
    return 1e-5, ([x, y], x.swapaxes(1, 2) @ y)


@fault("square_root", OLD)
def root_of_infinity(m):
    x = np.float32([np.inf, 1e30, 25, 0] * 4).reshape(1, 1, 2, 2, 4)
    m.op("SQRT", [m.input("x", x.shape)])
    return 0, ([x], np.sqrt(x))


@fault("reciprocal_root", BOTH)
def reciprocal_root_of_zero(m):
    m.op("RSQRT", [m.input("x", [3])])
    return 0, ([np.float32([0, 4, np.inf])], [np.inf, 0.5, 0])


@fault("huge_logits", ())
def sigmoid_of_huge_values(m):
    m.op("LOGISTIC", [m.input("x", [20])])
    return 1e-6, ([np.float32([-3e38, -1e27, 0, 1e27, np.inf] * 4)], [0, 0, 0.5, 1, 1] * 4)


@fault("skipping_stride", OLD)
def stride_beyond_the_kernel(m):
    x, w = normal(1, 4, 4, 1), np.float32([0, 1, 0]).reshape(1, 1, 3, 1)
    operands = [m.input("x", x.shape), m.constant(w), m.constant([0.0])]
    m.op("CONV_2D", operands, [1, 2, 2, 1], stride_h=2, stride_w=2)
    return 0, ([x], x[:, ::2, 1::2])


@fault("own_transpose", NEW)
def product_of_a_transposed_tensor_with_itself(m):
    x = normal(2, 4, 4)
    turned = m.op("TRANSPOSE", [m.input("x", [4, 2, 4]), m.constant([1, 2, 0])], [2, 4, 4])
    m.op("BATCH_MATMUL", [turned, turned])
    return 1e-5, ([x.transpose(2, 0, 1)], x @ x)


@fault("known_result", NEW)
def maximum_with_a_product_by_zero(m):
    zeros = m.op("MUL", [m.input("x", [3, 2]), m.constant(0.0)])
    m.op("SUM", [m.op("MAXIMUM", [zeros, m.input("y", [1, 2])]), m.constant([0])], [2])
    return 0, ([normal(3, 2), np.float32([[2, -2]])], [6, 0])


@fault("high_rank", BOTH)
def dense_of_rank_7(m):
    x, w = normal(1, 1, 1, 1, 2, 1, 5), normal(2, 5)
    operands = [m.input("x", x.shape), m.constant(w), -1]
    m.op("FULLY_CONNECTED", operands, [*x.shape[:-1], 2], keep_num_dims=True, version=5)
    return 1e-5, ([x], x @ w.T)


@fault("high_rank", OLD)
def reshape_to_rank_9(m):
    x = normal(2, 1, 1, 1, 2, 2, 1, 3, 4)
    m.op("RESHAPE", [m.input("x", [x.size]), m.constant(x.shape)], list(x.shape))
    return 0, ([x.ravel()], x)


@fault("unread_split", OLD)
def split_with_an_unread_part(m):
    x, parts = normal(2, 6), tuple(m.tensor(None, [2, 2]) for _ in range(3))
    m.op("SPLIT", [m.constant(1), m.input("x", x.shape)], parts, num_splits=3)
    m.op("ADD", [parts[1], parts[2]])
    return 0, ([x], x[:, 2:4] + x[:, 4:])


@fault("short_transposed_output", OLD)
def transposed_convolution_shorter_than_its_stride(m):
    x, w = normal(2, 1, 1, 2), normal(3, 3, 3, 2)
    operands = [m.constant([2, 1, 1, 3]), m.constant(w), m.input("x", x.shape)]
    m.op("TRANSPOSE_CONV", operands, m.tensor("y", [2, 1, 1, 3]), stride_h=3, stride_w=3)
    return 1e-5, ([x], x @ w[:, 1, 1].T)


@fault("shared_view", OLD, xnnpack=False)
def view_of_a_sum_that_is_needed_later(m):
    total = m.op("ADD", [m.op("NEG", [m.input("x", [2, 4])]), m.constant(1.0)])
    view = m.op("RESHAPE", [total, m.constant([2, 4])])
    m.op("ADD", [m.op("MUL", [view, m.constant(10.0)]), total])
    return 1e-5, ([x := normal(2, 4)], 11 * (1 - x))


@fault("shared_view", OLD, xnnpack=False)
def view_of_a_view_that_is_needed_later(m):
    first = m.op("RESHAPE", [m.op("NEG", [m.input("x", [2, 4])]), m.constant([2, 4])])
    second = m.op("RESHAPE", [first, m.constant([2, 4])])
    m.op("ADD", [m.op("MUL", [second, m.constant(10.0)]), first])
    return 1e-5, ([x := normal(2, 4)], -11 * x)


@fault("zero_scale", BOTH)
def dense_with_a_channel_scale_of_zero(m):
    x, w, scales = normal(1, 4), steps(2, 4), np.float32([0.01, 0])
    m.op("FULLY_CONNECTED", [m.input("x", x.shape), m.constant(w, scale=scales), -1], [1, 2])
    return 0.05, ([x], x @ w.T * scales)


# Resizes


@fault("stale_scratch", ())
def int8_mean_that_returns_to_its_stored_shape(m):
    x = m.input("x", [8, 4, 32], "int8", signature=[-1, -1, -1], scale=0.1)
    m.op(
        "MEAN", [x, m.constant([1])], m.tensor("y", [8, 32], "int8", signature=[-1, -1], scale=0.1)
    )
    m.op("ADD", [m.nodes[-1]["outputs"][0], m.constant(np.int8([0]), scale=0.1)])
    arrays = steps(1, 5, 2), steps(1, 2, 2), steps(9, 1, 2), steps(2, 2, 2), steps(8, 4, 32)
    return 1.5, *(([x], x.mean(1)) for x in arrays)


@fault("stale_scratch", ())  # it overruns the heap, which does not always show
def int8_mean_of_fewer_and_longer_rows(m):
    x = m.input("x", [1, 1, 8], "int8", signature=[-1, -1, 8], scale=0.1)
    doubled = m.op(
        "ADD", [x, x], m.tensor(None, [1, 1, 8], "int8", signature=[-1, -1, 8], scale=0.2)
    )
    mean = m.op(
        "MEAN",
        [doubled, m.constant([1])],
        m.tensor(None, [1, 8], "int8", signature=[-1, 8], scale=0.2),
    )
    m.op("ADD", [mean, mean], m.tensor(None, [1, 8], "int8", signature=[-1, 8], scale=0.4))
    arrays = steps(64, 1, 8), steps(1, 80, 8), steps(64, 1, 8)
    return 1.5, *(([x], x.mean(1)) for x in arrays)


@fault("stale_state", OLD)
def concatenation_that_grows(m):
    past, token = m.input("past", [1, 1, 64], signature=[1, -1, 64]), m.input("token", [1, 1, 64])
    joined = m.tensor("joined", [1, 2, 64], signature=[1, -1, 64])
    m.op("CONCATENATION", [past, m.op("SIN", [token])], joined, axis=1)
    w = normal(64, 64) / 8
    hidden = m.op("SIN", [joined])
    for _ in range(2):
        hidden = m.op("FULLY_CONNECTED", [hidden, m.constant(w), -1], keep_num_dims=True, version=5)
    runs = []
    for x in (normal(1, length, 64) for length in range(2, 9)):
        y = np.sin(np.concatenate([x[:, :-1], np.sin(x[:, -1:])], 1)) @ w.T @ w.T
        runs.append(([x[:, :-1], x[:, -1:]], y))
    return 1e-4, *runs


@fault("stale_state", OLD)
def average_pool_made_tiny_and_back(m):
    x = m.input("x", [1, 6, 6, 2], signature=[1, -1, -1, 2])
    m.op("AVERAGE_POOL_2D", [x], filter_width=3, filter_height=3)
    images = (np.full((1, size, size, 2), size, "f") for size in (6, 1, 6, 2, 5))
    return 1e-5, *(([image], image) for image in images)


@fault("slice_in_a_branch", OLD)
def slice_that_only_one_branch_can_take(m):
    take, leave = m.subgraph(), m.subgraph()
    rows = [part.input("x", [1, 2], signature=[-1, 2]) for part in (m, take, leave)]
    take.output(take.op("SLICE", [rows[1], take.constant([1, 0]), take.constant([1, 2])], [1, 2]))
    leave.output(leave.op("NEG", [rows[2]]))
    operands = [m.input("is_long", [], "bool"), rows[0]]
    result = m.tensor("y", [1, 2], signature=[-1, 2])
    m.op("IF", operands, result, then_subgraph_index=take.index, else_subgraph_index=leave.index)
    short, long = normal(1, 2), normal(3, 2)
    return 0, ([short, False], -short), ([long, True], long[1:2])
