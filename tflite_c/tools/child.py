"""A child process, for work that may crash or hang."""

from __future__ import annotations

import os
import pickle
import signal
import subprocess
import sys
import tempfile
import threading
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

from ..errors import ArgumentError, RunError, RunTimeoutError, TFLiteError

T = TypeVar("T")

# Unlike multiprocessing, this never imports the caller's __main__.
_BOOTSTRAP = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"
_READY = b"tflite_c child ready\n"
_STARTING = 60  # seconds, for Python and the imports
_LAST_WORDS = 1000  # bytes of stderr


class Child:
    """Holds a copy of `subject`, and calls functions on it."""

    def __init__(self, subject: object, timeout: float) -> None:
        self.timeout = timeout  # of each call
        self.warnings: dict[str, None] = {}  # that the calls have given
        self._unsent = subject
        self._ready = False
        self._log = tempfile.TemporaryFile()  # noqa: SIM115  (closed with the process)
        self._process: Any = subprocess.Popen(
            [sys.executable, "-c", _BOOTSTRAP, *map(str, sys.path)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            # NumPy's own thread pool spins after it starts.
            env={**os.environ, "OPENBLAS_NUM_THREADS": "1", "PYTHONFAULTHANDLER": ""},
        )

    def wait_until_ready(self) -> None:
        with self._watched(max(self.timeout, _STARTING)):
            while not self._ready:  # a start-up hook may have printed first
                if not (line := self._process.stdout.readline()):
                    raise EOFError
                self._ready = line.endswith(_READY)

    def call(self, function: Callable[..., T], *arguments: object) -> T:
        """`function(subject, *arguments)`. Raises `RunError` if the process crashes or hangs."""
        with _pickling(pickle.PicklingError, AttributeError, TypeError):
            request = pickle.dumps((self._unsent, function, arguments), pickle.HIGHEST_PROTOCOL)
        self._unsent = None
        self.wait_until_ready()
        reply: T
        with self._watched(self.timeout):
            # Wrapped, so that the stream stays in step if the child cannot unpickle it.
            pickle.dump(request, self._process.stdin, pickle.HIGHEST_PROTOCOL)
            self._process.stdin.flush()
            reply, self.warnings = pickle.load(self._process.stdout)
        if isinstance(reply, Exception):
            raise reply
        return reply

    def close(self) -> None:
        self._process.kill()
        self._process.wait()
        for file in (self._process.stdin, self._process.stdout, self._log):
            with suppress(OSError):
                file.close()

    @contextmanager
    def _watched(self, timeout: float) -> Iterator[None]:
        deadline = time.monotonic() + timeout
        timer = threading.Timer(min(timeout, threading.TIMEOUT_MAX), self._process.kill)
        timer.daemon = True
        timer.start()
        try:
            yield
        except (EOFError, OSError, pickle.UnpicklingError):
            status = self._process.wait()
            if time.monotonic() >= deadline:
                raise RunTimeoutError(
                    f"It gave no answer for {timeout:.3g} s. Give it inputs on which it ends, "
                    "or a longer timeout."
                ) from None
            cause = f"exit status {status}" if status >= 0 else signal.strsignal(-status)
            self._log.seek(max(0, self._log.seek(0, os.SEEK_END) - _LAST_WORDS))
            last_words = self._log.read().decode(errors="replace").strip().rpartition("\n")[2]
            raise RunError(f"Its process crashed ({cause}). {last_words}".strip()) from None
        finally:
            timer.cancel()


def serve() -> None:
    """Answer each pickled call on stdin with a pickled value or error."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # a delegate may print
    threading.Thread(target=_exit_with_parent, args=[os.getppid()], daemon=True).start()
    heard: dict[str, None] = {}
    warnings.showwarning = lambda message, *_, **__: heard.update({str(message): None})
    subject = None
    with suppress(EOFError, BrokenPipeError):
        replies.write(_READY)
        while True:
            replies.flush()
            request = pickle.load(sys.stdin.buffer)
            try:
                with _pickling(AttributeError, ImportError):
                    sent, function, arguments = pickle.loads(request)
                del request
                subject = sent or subject
                reply = function(subject, *arguments)
            except (TFLiteError, OSError, ImportError) as error:
                reply = error
            except Exception as error:  # the parent may be unable to import its class
                reply = RunError(f"{type(error).__name__}: {error}")
            pickle.dump((reply, heard), replies, pickle.HIGHEST_PROTOCOL)


@contextmanager
def _pickling(*errors: type[Exception]) -> Iterator[None]:
    try:
        yield
    except errors as error:
        raise ArgumentError(
            f"This runs in child processes, so its arguments must pickle: {error}. Define "
            "operators and delegates at the top level of a module that the script imports."
        ) from None


def _exit_with_parent(parent: int) -> None:
    """A model that never ends would outlive a parent that was killed."""
    while os.getppid() == parent:
        time.sleep(1)
    os._exit(1)
