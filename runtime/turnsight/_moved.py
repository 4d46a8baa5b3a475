"""Keeps the import paths of earlier releases working after their modules have moved."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "turnsight.evidence": ("turnsight.trace.evidence",),
    "turnsight.evidence.facts": ("turnsight.trace.evidence",),
    "turnsight.scoring.bundle": ("turnsight.bundle.folder", "turnsight.bundle.store"),
}
"""Each old module, and the modules that now hold its names."""


class _Importer:
    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        return ModuleSpec(name, self, is_package=True) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for new in MOVED[module.__name__]:
            names = vars(import_module(new))
            vars(module).update({name: value for name, value in names.items() if not name.startswith("_")})


def install() -> None:
    """Python asks this importer last, and only about modules that it did not find."""
    sys.meta_path.append(_Importer())
