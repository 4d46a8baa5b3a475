"""What a result was measured on."""

import os
import platform
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

_FLAGS = (
    "avx2",
    "avx512f",
    "avx512_vnni",
    "avx_vnni",
    "amx_int8",
    "asimddp",
    "i8mm",
)  # those that int8 depends on
_PACKAGES = ("onnxruntime", "tokenizers", "numpy", "msgspec", "torch", "transformers")


def machine() -> dict[str, Any]:
    cpu: dict[str, str] = {}
    with suppress(OSError):
        fields = (line.partition(":") for line in Path("/proc/cpuinfo").read_text().splitlines())
        cpu = {name.strip(): value.strip() for name, _, value in fields}
    flags = cpu.get("flags", cpu.get("Features", "")).split()
    return {
        "cpu": cpu.get("model name") or platform.processor() or platform.machine(),
        "flags": [flag for flag in _FLAGS if flag in flags],
        "cores": os.cpu_count(),
        "system": f"{platform.system()} {platform.machine()}",
        "versions": {
            "python": platform.python_version(),
            **{name: metadata.version(name) for name in _PACKAGES},
        },
    }


def describe(facts: dict[str, Any]) -> str:
    versions = ", ".join(f"{name} {version}" for name, version in facts["versions"].items())
    flags = ", ".join(facts["flags"]) or "none"
    return f"{facts['cpu']}, {facts['cores']} cores, {facts['system']}; vector flags: {flags}. {versions}."
