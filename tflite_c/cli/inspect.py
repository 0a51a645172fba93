"""Describe a model, and show its engine and which of its nodes XNNPACK takes.

A model that cannot run is described too, with the reason. For a .task bundle,
this lists the models in it.
"""

from __future__ import annotations

import argparse
import os
import re
from collections.abc import Iterator, Mapping, Sequence

from ..delegation import Delegation
from ..graph import bundle_members
from ..model import Model
from ..tools import ModelDescription, Normalization, describe
from ..tools.description import SignatureDescription, TensorDescription
from . import options
from .text import counted, explained, percent, print_json, print_table, say, size

_MOST_SPANS = 6
_MOST_ALIKE = 4  # tensors, or called subgraphs, that are listed one by one


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.group(parser)("--nodes", "list every tensor and node, without folding")
    options.add_loading_options(parser)


def run(arguments: argparse.Namespace) -> int:
    path, member = arguments.model, arguments.member
    if member is None and os.path.isfile(path) and (members := bundle_members(path)):
        if arguments.json:
            print_json({"path": path, "members": members})
        else:
            say(f"{path} is a bundle of {counted(len(members), 'model')}", "bold")
            print_table([{"member": name} for name in members], ["member"])
            say("Every command takes one of them as --member NAME.", gap=True)
        return 0
    model = describe(Model(path, member=member), **options.interpreter_keywords(arguments))
    if arguments.json:
        print_json(model)
        return 0
    say(path if member is None else f"{member} in {path}", "bold")
    print_table([{"": k, " ": v} for k, v in _facts(model) if v], ("", " "), gap=False)
    if (model.inputs, model.outputs) not in [(s.inputs, s.outputs) for s in model.signatures]:
        _print_tensors(model, folded=not arguments.nodes, gap=True)
    for signature in model.signatures:
        say(f"Signature {signature.name} (subgraph {signature.subgraph})", "bold", gap=True)
        _print_tensors(signature, folded=not arguments.nodes, gap=False)
    say(f"Operators ({sum(model.operators.values()):,} nodes)", "bold", gap=True)
    say(", ".join(f"{name} {count:,}" for name, count in model.operators.items()) or "none")
    _print_outcome("", model, arguments.nodes)
    for signature in model.signatures:
        if signature.subgraph != 0 or (signature.problem and not model.problem):
            _print_outcome(f" in signature {signature.name}", signature, arguments.nodes)
    return 0


def _facts(model: ModelDescription) -> Iterator[tuple[str, str | None]]:
    def sizes(parts: Mapping[str, int]) -> str:
        return ", ".join(f"{name} ({size(count)})" for name, count in parts.items())

    yield "Size", f"{size(model.size)}, {counted(model.subgraphs, 'subgraph')}"
    yield "Written by", model.description
    yield "Needs", model.min_runtime_version and f"TensorFlow Lite {model.min_runtime_version}"
    yield "State", "carried from one inference to the next" if model.is_stateful else None
    yield "Weights", sizes(model.weights)
    yield "Metadata", sizes(model.metadata_entries)
    if metadata := model.metadata:
        yield "Name", f"{metadata.name} {metadata.version}".strip()
        yield "About", metadata.description
        yield "Author", metadata.author
        yield "License", metadata.license
        for tensor in (*metadata.inputs.values(), *metadata.outputs.values()):
            if tensor.mean and tensor.std:
                yield "Normalization", f"{tensor.name}: {Normalization(tensor.mean, tensor.std)}"
            if tensor.sample_rate:
                yield "Sample rate", f"{tensor.name}: {tensor.sample_rate} Hz"
            yield "Activation", tensor.activation and f"{tensor.name}: {tensor.activation}"
    yield "Packed files", sizes(model.files)
    yield "Engine", model.engine and f"{model.engine}, because {model.engine_reason}"
    yield "Rewrites", model.engine and (", ".join(model.rewrites) or "none")


def _print_tensors(
    owner: ModelDescription | SignatureDescription, *, folded: bool, gap: bool
) -> None:
    rows = []
    for role, tensors in (("input", owner.inputs), ("output", owner.outputs)):
        for name, alike in _folded(tensors) if folded else [(t.name, [t]) for t in tensors]:
            first, scales = alike[0], {_quantization(tensor) for tensor in alike}
            dynamic = [axis for axis, mark in enumerate(first.shape_signature) if mark == -1]
            shape = ",".join(f"{n}{'?' * (axis in dynamic)}" for axis, n in enumerate(first.shape))
            name = name or f"(tensor {first.index})"
            row = {"": role, "name": name, "type": first.dtype, "shape": f"[{shape}]"}
            rows.append(row | {"scale, zero point": "various" if len(scales) > 1 else min(scales)})
    print_table(rows, ("", "name", "type", "shape"), gap=gap)


def _folded(tensors: Sequence[TensorDescription]) -> list[tuple[str, list[TensorDescription]]]:
    """In the given order, but with one entry for many whose names differ only in their numbers."""
    groups: dict[object, list[TensorDescription]] = {}
    for t in tensors:
        groups.setdefault((re.sub(r"\d+", "#", t.name), *t[2:5]), []).append(t)
    entries = []
    for t in tensors:
        alike = groups[(re.sub(r"\d+", "#", t.name), *t[2:5])]
        if len(alike) <= _MOST_ALIKE:
            entries.append((t.name, [t]))
        elif t is alike[0]:
            names = sorted((each.name for each in alike), key=lambda name: (len(name), name))
            entries.append((f"{names[0]} to {names[-1]} ({len(alike)} tensors)", alike))
    return entries


def _quantization(tensor: TensorDescription) -> str:
    if (found := tensor.quantization) and found.per_channel:
        return f"{len(found.scales)} on axis {found.axis}"
    return f"{found.scale:.6g}, {found.zero_point}" if found else ""


def _print_outcome(place: str, owner: ModelDescription | SignatureDescription, every: bool) -> None:
    if owner.problem is not None:
        say(f"Cannot run{place}", "bold red", gap=True)
        for line in explained(owner.problem).splitlines():
            say(line)
    if owner.delegation is None:
        return
    _print_delegation(place, owner.delegation, every)
    called = owner.delegation.called
    if every or len(called) <= _MOST_ALIKE:
        for each in called:
            _print_delegation(f" in called subgraph {each.subgraph}", each, every)
    else:
        nodes = tuple(node for each in called for node in each.nodes)
        together = Delegation(-1, nodes, sum(each.partitions for each in called))
        _print_delegation(f" in {len(called)} called subgraphs", together, every)


def _print_delegation(place: str, delegation: Delegation, every_node: bool) -> None:
    share, partitions = percent(delegation.share), counted(delegation.partitions, "partition")
    say(f"Delegation{place}: {share} of the nodes, in {partitions}", "bold", gap=True)
    groups: dict[tuple[str, str], list[int]] = {}
    for node in delegation.nodes:
        groups.setdefault((node.where, node.name), []).append(node.index)
    each = [
        {"node": n.index, "operator": n.name, "runs on": n.where, "partition": n.partition}
        for n in delegation.nodes
    ]
    grouped = [
        {"runs on": where, "operator": name, "count": len(found)}
        | {"nodes": _spans(found) if delegation.subgraph >= 0 else None}
        for (where, name), found in sorted(groups.items())
    ]
    print_table(each if every_node else grouped, ("operator", "runs on", "nodes"), gap=False)


def _spans(indices: list[int]) -> str:
    """Such as "0-3, 7", cut short when there are many."""
    runs: list[list[int]] = []
    for index in indices:
        if runs and runs[-1][-1] == index - 1:
            runs[-1][1:] = [index]
        else:
            runs.append([index])
    shown = ["-".join(map(str, run)) for run in runs[:_MOST_SPANS]]
    return ", ".join(shown + ["..."] * (len(runs) > _MOST_SPANS))
