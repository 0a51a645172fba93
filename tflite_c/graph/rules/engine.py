"""Applies rules to a graph, each in one pass over the nodes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from ...dtypes import Shape
from ..calls import callees_first, reachable
from ..editing import SubgraphEditor
from ..operators import CODES
from ..reading import Graph
from ..structure import Subgraph
from .draft import Draft
from .site import Site


class Rule(NamedTuple):
    """A rewrite. It must leave the value of each subgraph output as it was."""

    name: str
    operators: tuple[str, ...]  # the operators at which it anchors
    condition: Callable[[Site], object]  # a true result becomes `site.match`
    replacement: Callable[[Site], None]
    optional: bool = False  # whether to leave a node as it is when memory runs out


class Rewritten(NamedTuple):
    subgraphs: tuple[Subgraph, ...]
    applied: tuple[str, ...]  # the names of the rules that fired
    # The shapes that rules rely on, by subgraph and tensor of the user's file. -1 is any size.
    assumed: dict[tuple[int, int], Shape]


def rewrite(graph: Graph, rules: Iterable[Rule], keep: Sequence[int] = ()) -> Rewritten:
    """Make the tensors of `keep` outputs, then apply the rules in order wherever they can run."""
    draft, applied = Draft(graph), []
    if keep:
        from .keep import keep_tensors

        keep_tensors(draft.subgraphs[0], keep)
        applied += ["keep"] if draft.subgraphs[0].is_edited else []
    live, editors = {0}, draft.subgraphs
    if len(editors) > 1:
        live = reachable(graph.subgraphs, graph.entries)
        editors = [editors[index] for index in callees_first(graph.subgraphs) if index in live]
    for rule in rules:
        if sum(_apply(rule, draft, editor) for editor in editors):
            applied.append(rule.name)
    if not applied:
        return Rewritten(graph.subgraphs, (), {})
    subgraphs = tuple(editor.finish() for editor in draft.subgraphs)
    if len(live) > 1 and (called := reachable(subgraphs, graph.entries)) != live:
        # The library would build, delegate and allocate subgraphs that no longer run.
        subgraphs = tuple(
            s if s.index in called else Subgraph(s.index, s.name, (), (), (), ()) for s in subgraphs
        )
    return Rewritten(subgraphs, tuple(dict.fromkeys(applied)), draft.assumed)


def _apply(rule: Rule, draft: Draft, editor: SubgraphEditor) -> bool:
    """One pass, which does not visit the nodes that it adds. Returns whether the rule fired."""
    nodes, operators, fired = editor.operators, frozenset(rule.operators), False
    notes: dict[Any, Any] = {}
    site = Site(draft, editor, nodes, notes)
    for node in [node for node in nodes if node.name in operators]:
        if (node.is_custom and node.name in CODES) or editor.is_replaced(node):
            continue
        site.node, size = node, len(editor.tensors)
        try:
            site.match = rule.condition(site)
            if not site.match:
                continue
            rule.replacement(site)
        except MemoryError:
            if not rule.optional:
                raise
            # Until it commits, a site has changed nothing but to append tensors.
            del editor.tensors[size:]
            notes.clear()
        else:
            site.commit()
            fired = True
        site = Site(draft, editor, nodes, notes)
    return fired
