"""The one place that imports ONNX Runtime and builds its sessions."""

import math
import os
from collections.abc import Iterator, Mapping
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from turnsight.errors import BundleError, InputError, first_line

Floats = NDArray[np.float32]

_LOG_FATAL_ONLY = 4  # failures reach the caller as exceptions, so logging them would say it twice


def import_onnxruntime() -> ModuleType:
    """Import ONNX Runtime with its telemetry off. The variable works only if it is set before the import."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    module: ModuleType = onnxruntime
    return module


class Graph:
    """An ONNX graph on the CPU. Threads may share one."""

    def __init__(self, path: Path, threads: int, *, small: bool = False) -> None:
        runtime = import_onnxruntime()
        options = runtime.SessionOptions()
        options.intra_op_num_threads = threads
        options.inter_op_num_threads = 1
        options.log_severity_level = _LOG_FATAL_ONLY
        options.enable_mem_pattern = False  # it plans memory for each shape, and ours seldom repeat
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        if small:  # optimising such a graph slows its loading, and it runs no faster
            options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
        self.path = path
        try:
            self._session = runtime.InferenceSession(
                str(path), options, providers=["CPUExecutionProvider"], enable_fallback=0
            )
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            raise BundleError(f"{path}: not a graph that ONNX Runtime loads: {first_line(error)}") from error
        optional = self._session.get_overridable_initializers()
        self.inputs: list[str] = [tensor.name for tensor in (*self._session.get_inputs(), *optional)]

    def run(self, feeds: Mapping[str, NDArray[Any]], *outputs: str) -> list[Floats]:
        """The named outputs. Feeds that the graph lacks are left out: exporters prune unused inputs."""
        wanted = {name: feeds[name] for name in self.inputs if name in feeds}
        try:
            results: list[Floats] = self._session.run(list(outputs), wanted)
        except Exception as error:
            raise BundleError(f"{self.path}: the graph failed to run: {first_line(error)}") from error
        return results


# Past this, more threads gain little and starve the agent that is running beside us.
MAX_DEFAULT_THREADS = 4


def thread_count(requested: int | None = None) -> int:
    """`requested`, or else what the CPU affinity and the container's quota allow."""
    if requested is None:
        allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return min(allowed or 1, MAX_DEFAULT_THREADS, *cpu_quotas())
    if requested < 1:
        raise InputError(f"threads must be 1 or more, not {requested}")
    return requested


def cpu_quotas(
    root: Path = Path("/sys/fs/cgroup"), membership: Path = Path("/proc/self/cgroup")
) -> Iterator[int]:
    """The quota, in whole CPUs, of each control group (v1 or v2) that limits this process."""
    limits = [_words(root / "cpu/cpu.cfs_quota_us") + _words(root / "cpu/cpu.cfs_period_us")]
    own = Path(next((word[4:] for word in _words(membership) if word.startswith("0::/")), ""))
    limits += [_words(root / group / "cpu.max") for group in (own, *own.parents)]
    for limit in limits:
        if len(limit) == 2 and all(word.isdigit() and int(word) for word in limit):
            yield max(1, math.floor(int(limit[0]) / int(limit[1])))


def _words(path: Path) -> list[str]:
    try:
        return path.read_text(encoding="utf-8", errors="replace").split()
    except OSError:
        return []
