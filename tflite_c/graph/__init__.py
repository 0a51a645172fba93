"""Reading, checking and rewriting model files. Nothing here needs the C library."""

from .cost import estimate_cost
from .missing import missing_operators_error
from .reading import Graph, read_graph
from .source import Source, bundle_members
from .structure import Blockwise, Node, Options, SignatureDef, Subgraph, TensorInfo

__all__ = [
    "Blockwise",
    "Graph",
    "Node",
    "Options",
    "SignatureDef",
    "Source",
    "Subgraph",
    "TensorInfo",
    "bundle_members",
    "estimate_cost",
    "missing_operators_error",
    "read_graph",
]
