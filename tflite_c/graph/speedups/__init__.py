"""Rewrites that steer a model around XNNPACK's slow paths, in the order in which they run.

They go by the shapes that the file declares, and record in `Editor.assumed` each one that they
rely on. The engine checks those against the real shapes, and runs the plain model if one is off.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from importlib import import_module

from ..editing import Editor
from ..structure import Subgraph


def _when_present(module: str, *operators: str) -> Callable[[Editor], None]:
    """A module's `rewrite`, imported only for a model that has one of `operators`."""

    def rewrite(editor: Editor) -> None:
        if editor.target.xnnpack and editor.uses(*operators):
            from .tuning import tunings

            for tuning in tunings(editor):
                import_module(f"{__name__}.{module}").rewrite(tuning)
                tuning.remove_unused()

    return rewrite


SPEEDUPS = {
    name: _when_present(name, *operators)
    for name, operators in {
        "constant_matmuls": ["BATCH_MATMUL"],
        "repeated_operands": ["BROADCAST_TO"],
        "matmul_operands": ["BATCH_MATMUL"],
        "row_sums": ["SUM"],
        "narrow_axis": ["SLICE", "STRIDED_SLICE"],
        "transposes": ["TRANSPOSE"],
    }.items()
}


def slow_in_xnnpack(subgraphs: Sequence[Subgraph]) -> frozenset[tuple[int, int]]:
    """The (subgraph, node) pairs of a rewritten model that the default kernels run faster."""
    matmuls = [(s, node) for s in subgraphs for node in s.operators if node.name == "BATCH_MATMUL"]
    if not matmuls:
        return frozenset()
    from .matmul import Matmul

    return frozenset(
        (subgraph.index, node.index)
        for subgraph, node in matmuls
        if (matmul := Matmul.of(node, subgraph.tensors)) and matmul.suits_default_kernel
    )
