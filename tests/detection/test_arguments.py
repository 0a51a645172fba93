"""What the detection functions accept and refuse, and their documented edge cases."""

import tracemalloc

import numpy as np
import pytest

import tflite_c as tfl
from tflite_c.detection import (
    Quantized,
    axis_aligned_bbox_transform,
    box_with_nms_limit,
    detection_postprocessing,
    generate_proposals,
    nms,
)
from tflite_c.errors import ArgumentError, DTypeError, ShapeError

BOX = [0, 0, 10, 10]


def f32(values):
    return np.array(values, np.float32)


def ones(*shape, dtype=np.float32):
    return np.ones(shape, dtype)


def uint8(*shape):
    return ones(*shape, dtype=np.uint8), 0.5, 0


def valid_arguments(function):
    return {
        nms: {"boxes": f32([BOX]), "scores": ones(1), "iou_threshold": 0.5},
        axis_aligned_bbox_transform: {
            "rois": f32([BOX]),
            "deltas": ones(1, 8),
            "batch_indices": [0],
            "image_info": f32([[20, 20]]),
        },
        box_with_nms_limit: {"scores": ones(1, 2), "rois": f32([BOX * 2]), "batch_indices": [0]},
        generate_proposals: {
            "scores": ones(1, 2, 3, 1),
            "deltas": ones(1, 2, 3, 4),
            "anchors": f32([BOX]),
            "image_info": f32([[90, 90]]),
            "height_stride": 4,
            "width_stride": 4,
        },
        detection_postprocessing: {
            "scores": ones(1, 2, 3),
            "deltas": ones(1, 2, 4),
            "anchors": ones(2, 4),
        },
    }[function]


QUANTIZED_PROPOSALS = {
    "scores": uint8(1, 2, 3, 1),
    "deltas": uint8(1, 2, 3, 4),
    "anchors": ones(1, 4, dtype=np.int16),
    "image_info": ones(1, 2, dtype=np.uint16),
}
# The last argument named is the faulty one, which the message must name.
FAULTS = {
    nms: [
        (ShapeError, {"boxes": ones(1, 5)}),
        (ShapeError, {"boxes": [BOX, BOX[:3]]}),
        (ShapeError, {"scores": ones(2)}),
        (ShapeError, {"scores": ones(1, 1)}),
        (DTypeError, {"scores": ["high"]}),
        (ArgumentError, {"boxes": [[5, 5, 2, 8]]}),
        (ArgumentError, {"boxes": [[0, np.nan, 2, 8]]}),
        (ArgumentError, {"iou_threshold": np.nan}),
        (DTypeError, {"iou_threshold": None}),
        (DTypeError, {"max_detections": 1.5}),
    ],
    axis_aligned_bbox_transform: [
        (ShapeError, {"rois": ones(4)}),
        (ShapeError, {"rois": ones(1, 5)}),
        (ShapeError, {"deltas": ones(2, 8)}),
        (ShapeError, {"deltas": ones(1, 6)}),
        (ShapeError, {"deltas": ones(1, 0)}),
        (ShapeError, {"batch_indices": [0, 0]}),
        (ShapeError, {"image_info": ones(1, 3)}),
        (ShapeError, {"image_info": ones(0, 2)}),
        (ArgumentError, {"batch_indices": [1]}),
        (ArgumentError, {"batch_indices": [-1]}),
        (DTypeError, {"batch_indices": [0.5]}),
        (ArgumentError, {"rois": f32([[5, 0, 4, 1]])}),
        (ArgumentError, {"rois": f32([[0, 5, 1, 4]])}),
        (ArgumentError, {"rois": (ones(1, 4, dtype=np.uint16), 0.25, 0)}),
        (ArgumentError, {"rois": (ones(1, 4, dtype=np.uint16), 0.125, 1)}),
        (DTypeError, {"rois": ones(1, 4, dtype=np.int32)}),
        (DTypeError, {"deltas": ones(1, 8, dtype=np.float16)}),
        (DTypeError, {"rois": ones(1, 4, dtype=np.uint16), "deltas": ones(1, 8)}),
        (DTypeError, {"rois": ones(1, 4, dtype=np.uint16), "deltas": [[0.0] * 4]}),
        (DTypeError, {"image_info": ones(1, 2, dtype=np.uint16)}),
    ],
    box_with_nms_limit: [
        (ShapeError, {"scores": ones(2)}),
        (ShapeError, {"scores": ones(1, 1)}),
        (ShapeError, {"rois": ones(1, 4)}),
        (ShapeError, {"rois": ones(2, 8)}),
        (ShapeError, {"batch_indices": [[0]]}),
        (ArgumentError, {"rois": f32([[*BOX, 5, 5, 4, 9]])}),
        (ArgumentError, {"nms_kernel": 3}),
        (ArgumentError, {"nms_kernel": "soft"}),
        (ArgumentError, {"nms_kernel": 2, "sigma": 0}),
        (DTypeError, {"scores": ones(1, 2, dtype=np.uint8)}),
        (DTypeError, {"scores": uint8(1, 2), "rois": ones(1, 8)}),
        (ArgumentError, {"scores": (ones(1, 2, dtype=np.uint8), 0.0, 0)}),
        (ArgumentError, {"scores": (ones(1, 2, dtype=np.int8), 0.1, 128)}),
        (ArgumentError, {"scores": (ones(1, 2, dtype=np.int8), 0.1)}),
    ],
    generate_proposals: [
        (ShapeError, {"scores": ones(2, 3, 1)}),
        (ShapeError, {"deltas": ones(1, 3, 2, 4)}),
        (ShapeError, {"use_nchw": True, "deltas": ones(1, 2, 3, 4)}),
        (ShapeError, {"anchors": ones(2, 4)}),
        (ShapeError, {"image_info": ones(2, 2)}),
        (ArgumentError, {"anchors": f32([[5, 0, 4, 1]])}),
        (DTypeError, {"use_nchw": "NHWC"}),
        (DTypeError, {"deltas": uint8(1, 2, 3, 4)}),
        (ArgumentError, {**QUANTIZED_PROPOSALS, "image_info": (ones(1, 2, dtype="u2"), 1.0, 0)}),
    ],
    detection_postprocessing: [
        (ShapeError, {"scores": ones(2, 3)}),
        (ShapeError, {"scores": ones(1, 2, 1)}),
        (ShapeError, {"deltas": ones(2, 2, 4)}),
        (ShapeError, {"deltas": ones(1, 2, 3)}),
        (ShapeError, {"anchors": ones(3, 4)}),
        (DTypeError, {"anchors": ones(2, 4, dtype=np.float16)}),
        *[(ArgumentError, {f"scale_{axis}": 0}) for axis in "yxhw"],
        (ArgumentError, {"score_threshold": -0.1}),
        (ArgumentError, {"iou_threshold": -0.1}),
        (ArgumentError, {"max_detections": 0}),
        (ArgumentError, {"max_detections": 2**31 - 1}),
        (ArgumentError, {"max_classes_per_detection": 0}),
        (ArgumentError, {"use_regular_nms": True, "max_detections_per_class": 0}),
    ],
}


@pytest.mark.parametrize(
    ("function", "error", "changes"),
    [(function, *fault) for function, faults in FAULTS.items() for fault in faults],
)
def test_an_error_names_the_faulty_argument(function, error, changes):
    with pytest.raises(error, match=list(changes)[-1]):
        function(**valid_arguments(function) | changes)


@pytest.mark.parametrize("function", FAULTS)
def test_inputs_may_be_read_only_lists_or_in_any_memory_order(function):
    def frozen(array):
        array = np.asfortranarray(array)
        array.flags.writeable = False
        return array

    arguments = valid_arguments(function)
    expected = function(**arguments)
    assert len(expected[0:1]) and np.size(expected[0])
    for convert in (frozen, np.ndarray.tolist, lambda array: array.astype(float)):
        changed = {k: convert(v) for k, v in arguments.items() if isinstance(v, np.ndarray)}
        np.testing.assert_equal(function(**arguments | changed), expected)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda values: (values, 0.25, 3),
        lambda values: (values, (0.25, 3)),
        lambda values: Quantized(values, np.float32(0.25), np.int64(3)),
        lambda values: (values, tfl.Quantization(f32([0.25]), np.array([3]))),
    ],
)
def test_each_way_to_pass_a_quantized_tensor(wrap):
    scores = wrap(np.array([[9, 5], [9, 4]], np.uint8))
    rois = np.array([BOX * 2, [20, 20, 30, 30] * 2], np.uint16)
    result = box_with_nms_limit(scores, rois, [0, 0], score_threshold=0.25)
    assert (result.scores.dtype, result.scores.tolist()) == (np.uint8, [5])
    assert (result.rois.dtype, result.rois.tolist()) == (np.uint16, [BOX])


def test_parameters_may_be_numpy_scalars():
    parameters = {
        "scale_y": np.array(2.0),
        "max_detections": np.array(1),
        "use_regular_nms": np.True_,
    }
    result = detection_postprocessing(**valid_arguments(detection_postprocessing), **parameters)
    assert result.boxes[0, :, ::2].mean(1) == pytest.approx([1.5])


def test_image_sizes_may_be_integers():
    result = axis_aligned_bbox_transform(f32([BOX]), f32([[0] * 4]), [0], np.array([[4, 6]]))
    assert result.rois.tolist() == [[0, 0, 6, 4]]


def test_of_equal_scores_the_first_wins():
    assert nms([BOX, BOX, [20, 20, 30, 30]], [-0.0, 0.0, 0.0], 0.5).tolist() == [0, 2]


def test_an_iou_equal_to_the_threshold_suppresses():
    assert nms([BOX, [0, 0, 10, 5]], [2, 1], 0.5).tolist() == [0]
    assert nms([BOX, [0, 0, 10, 5]], [2, 1], 0.50001).tolist() == [0, 1]


def test_the_iou_is_rounded_as_the_boxes_are():
    # The exact IoU, a third, is just below the float32 threshold, and rounds up to it.
    assert nms(f32([BOX, [5, 0, 15, 10]]), [2, 1], 1 / 3).tolist() == [0]


def test_a_nan_score_is_neither_kept_nor_suppresses():
    assert nms([BOX, BOX, [np.nan] * 4], [np.nan, 0.1, np.nan], 0.5).tolist() == [1]


def test_float64_scores_keep_their_precision():
    scores = 1 + np.arange(1000) * 1e-12
    assert nms(np.tile(BOX, (1000, 1)), scores, 0.5).tolist() == [999]


@pytest.mark.parametrize("kernel", ["hard", "linear", "Gaussian"])
def test_boxes_without_area_are_kept_unchanged(kernel):
    point = [5, 5, 5, 5]
    rois = [box * 2 for box in (BOX, point, point)]
    result = box_with_nms_limit([[0, 3], [0, 2], [0, 1]], rois, [0, 0, 0], nms_kernel=kernel)
    assert result.scores.tolist() == [3, 2, 1]


def test_no_boxes():
    assert nms([], [], 0.5).shape == (0,)
    assert nms([], [], 0.5).dtype == np.intp


def test_boxes_that_overflow_give_no_warning(recwarn):
    deltas = np.full((1, 2, 4), 1e4, np.float32)
    result = detection_postprocessing(ones(1, 2, 2), deltas, ones(2, 4))
    assert result.num_detections.tolist() == [2]
    assert not recwarn


@pytest.mark.parametrize("extent", [30, 3000])
def test_memory_is_linear_in_the_number_of_boxes(extent):
    rng = np.random.default_rng(0)
    near = rng.uniform(0, extent, (60_000, 2))
    boxes, scores = (
        f32(np.hstack([near, near + rng.uniform(10, 40, near.shape)])),
        rng.random(60_000),
    )
    tracemalloc.start()
    try:
        nms(boxes, scores, 0.5)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 300 * len(boxes)
