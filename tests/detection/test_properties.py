"""The vectorized operators against plain loops that follow NNAPI's reference."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tflite_c import detection

F = np.float32
examples = settings(max_examples=120, deadline=None, derandomize=True, database=None)
generators = st.integers(0, 2**32).map(np.random.default_rng)
thresholds = st.sampled_from([0.5, 0.3, 1 / 3, 0.25, 0.7, 0.05, 1.0, 0.0, 1.5])
forms = st.sampled_from(["float32", "float16", "uint8", "int8"])


def overlaps(box, others):
    """One box's IoU with many, in the reference's order of operations."""
    near, far = np.maximum(box[:2], others[:, :2]), np.minimum(box[2:], others[:, 2:])
    shared = np.maximum(far - near, 0).prod(1)
    areas = (box[2:] - box[:2]).prod() + (others[:, 2:] - others[:, :2]).prod(1)
    with np.errstate(all="ignore"):
        return shared / (areas - shared)


def ranked(scores, among):
    return sorted((i for i in among if not np.isnan(scores[i])), key=lambda i: (-scores[i], i))


def plain_nms(boxes, order, threshold, limit=-1):
    waiting, kept = np.array(order, int), []
    while len(waiting) and len(kept) != limit:
        best, waiting = waiting[0], waiting[1:]
        kept.append(int(best))
        waiting = waiting[~(overlaps(boxes[best], boxes[waiting]) >= boxes.dtype.type(threshold))]
    return kept


def plain_move(box, delta, image):
    size = box[2:] - box[:2]
    centre = (box[:2] + box[2:]) / 2 + delta[:2] * size
    half = np.exp(delta[2:]) * size / 2
    return np.clip([centre - half, centre + half], 0, image[::-1]).ravel()


def make_boxes(rng, count, layout):
    near, size = rng.uniform(0, 1000, (count, 2)), rng.uniform(10, 100, (count, 2))
    if layout in ("crowded", "mixed"):
        objects = rng.integers(0, max(1, count // rng.choice([4, 15, 200])), count)
        near = near[objects] + rng.normal(0, 0.1, (count, 2)) * size[objects]
        size = size[objects] * rng.uniform(0.8, 1.2, (count, 2))
    if layout == "mixed":
        near[::2] = rng.uniform(-5000, 5000, near[::2].shape)
    elif layout == "lattice":  # many IoUs equal the threshold, and many areas are zero
        near = rng.integers(0, 2 + int(count**0.5), (count, 2))
        size = rng.integers(0, 5, (count, 2))
    elif layout == "all sizes":
        size = np.exp(rng.uniform(-3, 8, (count, 2)))
    elif layout == "chain":
        near, size = np.outer(np.arange(count), [3, 0]), np.full((count, 2), 10)
    elif layout == "far away":  # the coordinates have few bits left for the size
        near, size = near / 4 + 1e7, size / 10
    elif layout == "unbounded":
        near[::7], size[::5] = -1e30, 1e31
        size[::11] = np.inf
    return np.hstack([near, near + size]).astype(F)


def make_scores(rng, shape):
    scores = rng.random(shape) ** rng.choice([1, 8])
    if rng.random() < 0.5:
        scores = scores.round(rng.integers(1, 3))
    if rng.random() < 0.3:
        scores[rng.random(shape) < 0.1] = np.nan
    return scores.astype(F)


def in_form(real, form, scale, zero_point):
    """The argument to pass, and the float32 values it stands for."""
    if form.startswith("float"):
        return real.astype(form), real.astype(form).astype(F)
    info = np.iinfo(form)
    zero_point -= 128 * (form == "int8")
    steps = np.clip(np.round(np.nan_to_num(real) / scale) + zero_point, info.min, info.max)
    return (steps.astype(form), scale, zero_point), (steps - zero_point).astype(F) * F(scale)


def coordinates(real, form, quantized="uint16"):
    return in_form(real, form if form.startswith("float") else quantized, 0.125, 0)


def assert_stands_for(actual, expected, argument):
    """`actual` holds the real values `expected`, in the form of `argument`."""
    if isinstance(argument, tuple):
        values, scale, zero_point = argument
        real, tolerance = (actual.astype(F) - zero_point) * F(scale), 0.501 * scale
        assert actual.dtype == values.dtype
        np.testing.assert_allclose(real, np.reshape(expected, real.shape), atol=tolerance)
    else:
        assert actual.dtype == argument.dtype
        wanted = np.array(expected, F).astype(actual.dtype).reshape(actual.shape)
        np.testing.assert_allclose(actual, wanted, rtol=2 * np.finfo(actual.dtype).eps, atol=1e-6)


def as_parameter(value, form):
    return F(np.float16(value) if form == "float16" else value)


LAYOUTS = [
    "scattered", "crowded", "mixed", "lattice", "all sizes", "chain", "far away", "unbounded",
]  # fmt: skip


@pytest.mark.parametrize("layout", LAYOUTS)
@settings(examples, max_examples=50)
@given(
    rng=generators,
    count=st.integers(0, 100) | st.integers(100, 700) | st.integers(700, 1500),
    threshold=thresholds,
    limit=st.sampled_from([-1, -1, -1, 0, 1, 7, 60]),
    dtype=st.sampled_from([np.float32, np.float32, np.float64]),
)
def test_nms(layout, rng, count, threshold, limit, dtype):
    boxes, scores = make_boxes(rng, count, layout).astype(dtype), make_scores(rng, count) - 0.5
    with np.errstate(all="ignore"):
        expected = plain_nms(boxes, ranked(scores, range(count)), threshold, limit)
    assert detection.nms(boxes, scores, threshold, limit).tolist() == expected


@pytest.mark.parametrize("layout", ["scattered", "crowded", "mixed", "lattice", "chain"])
def test_nms_of_thousands(layout):
    rng = np.random.default_rng(1)
    boxes = make_boxes(rng, 4000, layout)
    scores = -np.arange(4000.0) if layout == "chain" else rng.random(4000)
    expected = plain_nms(boxes, ranked(scores, range(4000)), 0.5)
    assert detection.nms(boxes, scores, 0.5).tolist() == expected


@examples
@given(generators, st.integers(0, 12), st.integers(1, 3), forms)
def test_axis_aligned_bbox_transform(rng, count, classes, form):
    rois, real_rois = coordinates(make_boxes(rng, count, "scattered"), form)
    deltas, real_deltas = in_form(rng.normal(0, 1, (count, 4 * classes)), form, 0.05, 128)
    images, real_images = coordinates(rng.uniform(200, 1200, (3, 2)), form)
    batches = rng.integers(0, 3, count)
    expected = [
        plain_move(real_rois[row], delta, real_images[batches[row]])
        for row in range(count)
        for delta in real_deltas[row].reshape(-1, 4)
    ]
    (moved,) = detection.axis_aligned_bbox_transform(rois, deltas, batches, images)
    assert moved.shape == (count, 4 * classes)
    assert_stands_for(moved, expected, rois)


def plain_soft_nms(boxes, scores, waiting, kernel, threshold, sigma, floor, limit):
    scores, kept = scores.copy(), []
    while waiting and len(kept) != limit:
        best, *waiting = ranked(scores, waiting)
        kept.append((scores[best], best))
        for row, iou in zip(waiting, overlaps(boxes[best], boxes[waiting]), strict=True):
            if kernel == 2 and not np.isnan(iou):
                scores[row] *= np.exp(-iou * iou / sigma)
            elif iou >= threshold:
                scores[row] *= F(1) - iou if kernel == 1 else F(0)
        waiting = [row for row in waiting if scores[row] >= floor]
    return kept


@settings(examples, max_examples=200)
@given(
    rng=generators,
    count=st.integers(0, 30) | st.integers(100, 130),
    classes=st.integers(2, 4),
    form=forms,
    kernel=st.integers(0, 2),
    limit=st.sampled_from([-1, 0, 1, 4, 30]),
    threshold=thresholds,
    least=st.sampled_from([-1, 0, 0.3]),
    floor=st.sampled_from([0, 0.1, 0.6]),
)
def test_box_with_nms_limit(rng, count, classes, form, kernel, limit, threshold, least, floor):
    scores, real_scores = in_form(make_scores(rng, (count, classes)), form, 0.01, 20)
    boxes = make_boxes(rng, count * classes, rng.choice(["crowded", "lattice"]))
    rois, real_rois = coordinates(boxes.reshape(count, 4 * classes), form)
    real_rois = real_rois.reshape(count, classes, 4)
    batches = rng.choice([5, 0, 2][: rng.integers(1, 4)], count)
    rules = [as_parameter(value, form) for value in (threshold, 0.4, floor)]
    expected = []
    for image in dict.fromkeys(batches):
        found = []
        for label in range(1, classes):
            column = real_scores[:, label]
            rows = list(np.flatnonzero((batches == image) & (column > as_parameter(least, form))))
            kept = plain_soft_nms(real_rois[:, label], column, rows, kernel, *rules, limit)
            found += [(-score, row, label) for score, row in kept]
        expected += sorted(sorted(found)[: None if limit < 0 else limit], key=lambda hit: hit[2])

    result = detection.box_with_nms_limit(
        scores, rois, batches, least, limit, kernel, threshold, 0.4, floor
    )

    assert result.classes.tolist() == [label for _, _, label in expected]
    assert result.batch_indices.tolist() == [batches[row] for _, row, _ in expected]
    assert_stands_for(result.scores, [-score for score, _, _ in expected], scores)
    assert_stands_for(result.rois, [real_rois[row, label] for _, row, label in expected], rois)


@examples
@given(
    rng=generators,
    shape=st.tuples(st.integers(1, 3), st.integers(0, 7), st.integers(1, 7), st.integers(1, 4)),
    form=forms,
    nchw=st.booleans(),
    before=st.sampled_from([-1, 0, 5, 50]),
    after=st.sampled_from([-1, 0, 3, 20]),
    threshold=thresholds,
    least=st.sampled_from([0, 6]),
)
def test_generate_proposals(rng, shape, form, nchw, before, after, threshold, least):
    axes = (0, 3, 1, 2) if nchw else (0, 1, 2, 3)
    scores, real_scores = in_form(make_scores(rng, shape).transpose(axes), form, 0.01, 20)
    moves = rng.normal(0, 0.3, (*shape[:3], 4 * shape[3])).transpose(axes)
    deltas, real_deltas = in_form(moves, form, 0.05, 128)
    corners = rng.uniform(2, 15, (shape[3], 4)) * [-1, -1, 1, 1]
    anchors, real_anchors = coordinates(corners, form, "int16")
    images, real_images = coordinates(rng.uniform(15, 60, (shape[0], 2)), form)
    real_scores, real_deltas = (a.transpose(np.argsort(axes)) for a in (real_scores, real_deltas))
    expected = []
    for image, size in enumerate(real_images):
        places = itertools.product(*map(range, shape[1:]))
        rois = [real_anchors[a] + np.array([x * 6, y * 4] * 2, F) for y, x, a in places]
        pairs = zip(rois, real_deltas[image].reshape(-1, 4), strict=True)
        boxes = np.array([plain_move(roi, delta, size) for roi, delta in pairs], F)
        flat = real_scores[image].ravel()
        order = []
        for i in ranked(flat, range(len(flat)))[: before if before > 0 else None]:
            extent = boxes[i, 2:] - boxes[i, :2]
            if all(extent > least) and all(boxes[i, :2] + extent / 2 < size[::-1]):
                order.append(i)
        kept = plain_nms(boxes, order, as_parameter(threshold, form), after)
        expected += [(flat[i], boxes[i], image) for i in kept]

    result = detection.generate_proposals(
        scores, deltas, anchors, images, 4, 6, before, after, threshold, least, nchw
    )

    assert result.batch_indices.tolist() == [image for _, _, image in expected]
    assert_stands_for(result.scores, [score for score, _, _ in expected], scores)
    assert_stands_for(result.rois, [box for _, box, _ in expected], images)


def plain_detections(scores, boxes, regular, limit, each, least, threshold):
    """(anchor, class) of each detection."""
    labels = range(1, scores.shape[1])
    if regular:
        found = []
        for label in labels:
            order = ranked(scores[:, label], np.flatnonzero(scores[:, label] > least))
            found += [(row, label) for row in plain_nms(boxes, order, threshold, each)]
        return sorted(found, key=lambda hit: (-scores[hit], hit))[:limit]
    best = np.nan_to_num(scores[:, 1:], nan=-1).max(1)
    kept = plain_nms(boxes, ranked(best, np.flatnonzero(best > least)), threshold, limit)
    sortable = np.nan_to_num(scores, nan=-1)
    return [(row, label) for row in kept for label in ranked(sortable[row], labels)[:each]]


@settings(examples, max_examples=300)
@given(
    rng=generators,
    shape=st.tuples(
        st.integers(1, 2), st.integers(0, 40) | st.integers(400, 1200), st.integers(2, 6)
    ),
    form=forms,
    regular=st.booleans(),
    limit=st.sampled_from([1, 3, 10, 40]),
    each=st.sampled_from([1, 1, 2, 7]),
    least=st.sampled_from([0, 0, 0.3, 0.97, 5, np.inf]),
    threshold=thresholds,
    background=st.booleans(),
)
def test_detection_postprocessing(
    rng, shape, form, regular, limit, each, least, threshold, background
):
    scores, real_scores = in_form(make_scores(rng, shape), form, 1 / 256, 0)
    deltas, real_deltas = in_form(rng.normal(0, 1, (*shape[:2], 6)), form, 0.05, 128)
    priors = rng.uniform(0.1, 0.4, (shape[1], 4)) * [*[rng.choice([0.1, 3])] * 2, 1, 1]
    anchors, real_anchors = in_form(priors, form, 0.005, 0)
    scales = np.array([10, 8, 5, 4], F)

    result = detection.detection_postprocessing(
        scores, deltas, anchors, *scales, regular, limit, each, each, least, threshold, background
    )

    slots = limit if regular else limit * each
    like = np.empty(0, "float16" if form == "float16" else F)
    assert result.boxes.shape == (shape[0], slots, 4)
    for image, (table, moves) in enumerate(zip(real_scores, real_deltas, strict=True)):
        centres = real_anchors[:, :2] + real_anchors[:, 2:] * moves[:, :2] / scales[:2]
        halves = real_anchors[:, 2:] * np.exp(moves[:, 2:4] / scales[2:]) * F(0.5)
        boxes = np.hstack([centres - halves, centres + halves])
        rules = as_parameter(least, form), as_parameter(threshold, form)
        found = plain_detections(table, boxes, regular, limit, each, *rules)
        padding = [0] * (slots - len(found))
        assert result.num_detections[image] == len(found)
        assert result.classes[image].tolist() == [c - 1 + background for _, c in found] + padding
        assert_stands_for(result.scores[image], [table[hit] for hit in found] + padding, like)
        corners = [boxes[row] for row, _ in found] + [[0] * 4] * len(padding)
        assert_stands_for(result.boxes[image], corners, like)
