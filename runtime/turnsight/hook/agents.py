"""How each agent is told of a stop hook."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from turnsight.readers import homes


@dataclass(frozen=True, slots=True)
class Agent:
    settings: Path
    """The person's own file, which holds for every project."""
    event: str
    ticks_per_second: int = 1
    """The unit of an entry's `timeout`."""
    powershell: bool = False
    """On Windows, it runs hooks in PowerShell."""
    next_step: str | None = None

    @property
    def is_present(self) -> bool:
        return os.path.isdir(self.settings.parent)  # noqa: PTH112 - Path.is_dir can raise

    def entry(self, command: str, seconds: int) -> dict[str, Any]:
        return {"type": "command", "command": command, "timeout": seconds * self.ticks_per_second}


def agents() -> dict[str, Agent]:
    """By the names that rows give them. Settings move with the transcripts, by the same variables."""
    transcripts = {name: home.folder for name, home in homes().items()}
    return {
        "claude_code": Agent(transcripts["claude_code"].parent / "settings.json", "Stop"),
        "codex": Agent(
            transcripts["codex"] / "hooks.json",
            "Stop",
            powershell=True,
            next_step="Codex skips a new or changed hook until you trust it: open /hooks there",
        ),
        "gemini": Agent(
            transcripts["gemini"].parent / "settings.json",
            "AfterAgent",
            ticks_per_second=1000,
            powershell=True,
        ),
    }
