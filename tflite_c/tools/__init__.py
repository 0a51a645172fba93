"""What the commands inspect, profile, run and doctor do, as functions with typed results."""

from .description import ModelDescription, describe
from .diagnosis import Diagnosis, diagnose
from .drawing import draw
from .images import ImageInput, Normalization, image_input, load_image
from .labels import Labels, read_labels
from .metadata import Metadata, read_metadata
from .predictions import Detection, Prediction, detections, top_classes
from .profiles import profile_backends, side_by_side
from .running import RunResult, run_files
from .saving import plain_data, save_outputs
from .sounds import sound_windows

__all__ = [
    "Detection",
    "Diagnosis",
    "ImageInput",
    "Labels",
    "Metadata",
    "ModelDescription",
    "Normalization",
    "Prediction",
    "RunResult",
    "describe",
    "detections",
    "diagnose",
    "draw",
    "image_input",
    "load_image",
    "plain_data",
    "profile_backends",
    "read_labels",
    "read_metadata",
    "run_files",
    "save_outputs",
    "side_by_side",
    "sound_windows",
    "top_classes",
]
