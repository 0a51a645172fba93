"""A model file, read and checked."""

from __future__ import annotations

import os
import weakref
from typing import Any, Union

from .engines.shared.program import Program
from .engines.tflite.library import Library
from .errors import ArgumentError
from .graph import Graph, SignatureDef, Source, Subgraph, read_graph

ModelSource = Union["Model", Source]


class Model:
    """A `.tflite` file or buffer, read and checked. Any number of interpreters may share it.

    The model keeps a private copy of the bytes. With `mmap` it maps the file instead, which must
    then not change. `member` names a model in a zip archive, such as a MediaPipe `.task` bundle.
    """

    def __init__(
        self, source: ModelSource, *, member: str | None = None, mmap: bool = False
    ) -> None:
        if not isinstance(source, Model):
            self.graph: Graph = read_graph(source, member=member, mmap=mmap)
        elif member is None and not mmap:
            self.graph = source.graph
        else:
            raise ArgumentError("This Model is already read. Pass member= or mmap= with a path.")
        self.path = os.fsdecode(source) if isinstance(source, (str, os.PathLike)) else None
        self._programs: weakref.WeakValueDictionary[object, Program] = weakref.WeakValueDictionary()
        self._lasting_programs: set[Program] = set()

    @property
    def subgraphs(self) -> tuple[Subgraph, ...]:
        """Each subgraph's tensors and operators. The first is the one that `run` runs."""
        return tuple(self.graph.subgraphs)

    @property
    def signatures(self) -> dict[str, SignatureDef]:
        return dict(self.graph.signatures)

    @property
    def metadata(self) -> dict[str, bytes]:
        return dict(self.graph.metadata)

    @property
    def files(self) -> dict[str, bytes]:
        """The files packed into the model, such as its labels."""
        return dict(self.graph.files)

    @property
    def description(self) -> str:
        return self.graph.description

    @property
    def min_runtime_version(self) -> str | None:
        return self.graph.min_runtime_version

    @property
    def is_stateful(self) -> bool:
        """Whether one inference can change the result of the next."""
        return self.graph.is_stateful

    def __bytes__(self) -> bytes:
        return self.graph.data.tobytes()

    def __reduce__(self) -> tuple[Any, ...]:
        return Model, (bytes(self),), {"path": self.path}

    def __repr__(self) -> str:
        return f"<Model {self.path or 'from memory'!r}, {self.graph.data.size:,} bytes>"

    def _program(
        self,
        library: Library,
        keep: tuple[int, ...],
        optimize: bool,
        xnnpack: bool,
        *,
        shared: bool,
    ) -> Program:
        """The form in which `library` runs this model. Interpreters share it."""
        xnnpack = xnnpack and optimize
        key = (library, keep, optimize, xnnpack, shared)
        program = self._programs.get(key)
        if program is None:
            program = Program(
                self.graph, library, keep, optimize=optimize, xnnpack=xnnpack, shared=shared
            )
            program = self._programs.setdefault(key, program)
            if not keep:  # there is no end to the ways to keep, so those go with their users
                self._lasting_programs.add(program)
        return program


def as_model(source: ModelSource) -> Model:
    return source if isinstance(source, Model) else Model(source)
