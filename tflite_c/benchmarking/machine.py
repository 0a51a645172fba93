"""What the operating system tells about the hardware and about this process."""

from __future__ import annotations

import platform
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..core.threads import usable_cores

# Longer than a scheduler tick, which is how often other threads' CPU time is brought up to date.
_IDLE_WINDOW = 0.016
_MOST_IDLE_WINDOWS = 20


class Hardware(NamedTuple):
    cpu: str
    cores: int  # that this process may use
    architecture: str
    system: str


def hardware() -> Hardware:
    system = f"{platform.system()} {platform.release()}"
    return Hardware(_cpu_name() or platform.machine(), usable_cores(), platform.machine(), system)


def peak_memory() -> int | None:
    """The most bytes that this process has had resident, or None on Windows."""
    if sys.platform == "win32":
        return None
    # Linux's ru_maxrss starts at the parent's peak.
    if kilobytes := _proc_field("self/status", "VmHWM"):
        return int(kilobytes.split()[0]) * 1024
    import resource

    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def reset_peak_memory() -> None:
    """Start the peak anew from what is resident now. Only Linux can."""
    with suppress(OSError):
        Path("/proc/self/clear_refs").write_text("5")


def time_without_a_core() -> float:
    """The seconds that this process's threads have waited to be run. Only Linux tells."""
    nanoseconds = 0
    for file in Path("/proc/self/task").glob("*/schedstat"):
        with suppress(OSError):  # the thread has ended
            nanoseconds += int(file.read_text().split()[1])
    return nanoseconds / 1e9


def wait_until_idle() -> None:
    """Thread pools spin for a while after their last job, which would slow whoever runs next."""
    for _ in range(_MOST_IDLE_WINDOWS):
        before = time.process_time()
        time.sleep(_IDLE_WINDOW)
        if time.process_time() - before < _IDLE_WINDOW / 8:
            return


def _cpu_name() -> str:
    if sys.platform == "darwin":
        command = ["/usr/sbin/sysctl", "-n", "machdep.cpu.brand_string"]
        return subprocess.run(command, capture_output=True, text=True, check=False).stdout.strip()
    # On Arm boards, "Model" names the board.
    return _proc_field("cpuinfo", "model name|Model") or platform.processor()


def _proc_field(file: str, name: str) -> str:
    with suppress(OSError):
        text = Path("/proc", file).read_text(errors="replace")
        if found := re.search(rf"^(?:{name})\s*:(.*)", text, re.MULTILINE):
            return " ".join(found[1].split())
    return ""
