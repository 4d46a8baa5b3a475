"""Roo Code and Kilo Code. Each writes another agent's format, so only a file's place tells whose it is."""

import glob
import os
from collections.abc import Iterator
from pathlib import Path

from turnsight.readers.fields import Record
from turnsight.readers.files import Home, configured_path
from turnsight.readers.formats.cline import TASK_FILES, ClineReader, task_home
from turnsight.readers.formats.opencode import OpenCodeReader
from turnsight.trace import Event


class RooCodeReader(ClineReader):
    agent = "roo_code"

    @staticmethod
    def home() -> Home:
        return task_home(RooCodeReader.agent)


class KiloCodeReader(OpenCodeReader):
    """Since version 7, Kilo Code keeps OpenCode's store. Before that, it kept Cline's tasks."""

    agent = "kilo_code"

    @staticmethod
    def home() -> Home:
        folder = configured_path("XDG_DATA_HOME", "~/.local/share") / "kilo"
        older = (
            task_home(KiloCodeReader.agent),
            Home(configured_path(None, "~/.kilocode/cli/global"), TASK_FILES),
        )
        if not os.environ.get("KILO_DB"):
            return Home(folder, ("kilo.db", "kilo-*.db"), older)
        store = folder / configured_path("KILO_DB", folder)  # a relative name is below the data folder
        return Home(store.parent, (glob.escape(store.name),), older)

    @staticmethod
    def owns(store: str) -> bool:
        name = Path(store).name
        return name.startswith("kilo") or name == Path(os.environ.get("KILO_DB", "")).name

    def read(self, record: Record) -> Iterator[Event]:
        # A task that was imported into the store counts in its own files, which the import leaves.
        if not str((record.get("info") or {}).get("id")).startswith("msg_migrated_"):
            yield from super().read(record)
