"""What a file that is not a TFLite model seems to be, and what to do about it."""

import re

_CONVERT = "Convert it with tf.lite.TFLiteConverter."
_UNPACK = "Unpack it and pass the .tflite file inside."

# The first pattern that matches the start of the file wins.
_FORMATS = (
    (rb"\Z", "it is empty (0 bytes). Download or export it again."),
    (
        rb"(\xef\xbb\xbf)?version https://git-lfs",
        "it is a Git LFS pointer. Run `git lfs pull` to fetch the real file.",
    ),
    (
        rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|body|meta|script|\?xml|!--)",
        "it is a saved web page (HTML). Download the raw file, not the page that shows it.",
    ),
    (
        rb"PK\x03\x04.*(config\.json|model\.weights\.h5|keras_version)",
        f"it is a Keras model (a .keras zip archive). {_CONVERT}",
    ),
    (
        rb"PK\x03\x04.*data\.pkl",
        "it is a PyTorch checkpoint (a zip archive). Convert the model with ai-edge-torch.",
    ),
    (
        rb"\0{0,4}PK(\x03\x04|\x05\x06)",
        "it is a zip archive or a MediaPipe .task bundle, but no model can be read from it.",
    ),
    (rb"\x1f\x8b", "it is compressed with gzip. Unpack it with gunzip, or tar for a .tar.gz."),
    (rb"BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", f"it is a compressed archive. {_UNPACK}"),
    (rb".{257}ustar", f"it is a tar archive. {_UNPACK}"),
    (rb"\x89HDF", f"it is a Keras model (HDF5). {_CONVERT}"),
    (rb"LITERTLM", "it is a LiteRT-LM bundle. Run it with LiteRT-LM."),
    (rb"GGUF", "it is a GGUF model. Run it with llama.cpp."),
    (rb"\x08\x01\x12", f"it is a TensorFlow SavedModel's protobuf. {_CONVERT}"),
    (
        rb"\x08[\x02-\x20][\x12\x1a\x22\x28\x32\x3a\x42]|....ORTM",
        "it is an ONNX model. Run it with onnxruntime, or convert it with onnx2tf.",
    ),
    (rb"....TFL[0-2]", "it uses a schema from before 2018. Convert it again."),
    (rb".{1,7}\Z", "it is cut short (truncated) to a few bytes. Download or copy it again."),
    (
        rb"[^\0]*\.(tflite|bin)\Z",
        "it looks like a file name. Pass a path as str or os.PathLike, not as bytes.",
    ),
    (rb"[^\0-\x08]*\Z", "it is text. Open it: it may be an error message from a download."),
)


def describe(head: bytes) -> str:
    for pattern, description in _FORMATS:
        if re.match(pattern, head, re.DOTALL):
            return description
    return "it lacks the identifier 'TFL3' at byte 4. Check that this is the right file."
