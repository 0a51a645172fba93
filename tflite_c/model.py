"""A model file, read and checked."""

from __future__ import annotations

import os
import weakref
from collections.abc import Callable, Hashable
from typing import Any, TypeVar, Union

from .errors import ArgumentError
from .graph import Graph, SignatureDef, Source, Subgraph, read_graph

ModelSource = Union["Model", Source]
T = TypeVar("T")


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
        self._derived: weakref.WeakValueDictionary[Hashable, Any] = weakref.WeakValueDictionary()
        self._lasting: set[object] = set()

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

    def _shared(self, key: Hashable, make: Callable[[], T], *, lasting: bool) -> T:
        """What an engine derives from this model, made once for all interpreters. Unless it is
        `lasting`, it goes with the last of them."""
        derived: T | None = self._derived.get(key)
        if derived is None:
            derived = self._derived.setdefault(key, make())
            if lasting:
                self._lasting.add(derived)
        return derived


def as_model(source: ModelSource) -> Model:
    return source if isinstance(source, Model) else Model(source)
