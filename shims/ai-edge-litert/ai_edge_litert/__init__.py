"""Stands in for Google's ai-edge-litert. The interpreter is that of tflite_c.compat."""

try:
    from tflite_c.compat.aliases import stand_in
except ModuleNotFoundError as error:
    raise ModuleNotFoundError(
        f"{error}. This ai_edge_litert only stands in for Google's, and needs tflite_c: "
        "run `pip install .` in its clone.",
        name=error.name,
    ) from None

stand_in(__name__)
