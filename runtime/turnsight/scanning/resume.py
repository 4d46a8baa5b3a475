"""Each agent's own command to resume a session."""

import os
import re
import shlex
import sys
from pathlib import PurePath

from turnsight.scoring.results import Score

# From each agent's own help text, manual or source.
_COMMANDS = {
    "claude_code": "claude --resume {}",
    "codex": "codex resume {}",
    "copilot": "copilot --resume={}",
    "droid": "droid --resume {}",
    "gemini": "gemini --resume {}",
    "goose": "goose session --resume --session-id {}",
    "opencode": "opencode --session {}",
    "openhands": "openhands --resume {}",
    "pi": "pi --session {}",
    "qwen": "qwen --resume {}",
}
# Such an id needs no quotes in any shell, and no agent can take it for an option.
_PLAIN_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.-]{0,127}")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def resume_command(score: Score) -> str | None:
    """None if the agent has no such command, or if the transcript has no usable session id."""
    session = score.session_id or ""
    # Claude Code finds a session by its file's name. A forked file may begin with its parent's id.
    if score.agent == "claude_code" and _UUID.fullmatch(name := PurePath(score.source or "").stem):
        session = name
    if score.agent not in _COMMANDS or not _PLAIN_ID.fullmatch(session):
        return None
    return _change_folder(score.project or "") + _COMMANDS[score.agent].format(session)


def _change_folder(folder: str) -> str:
    """Most agents look for a session in the current project. A folder that is gone is left out."""
    is_local = os.path.isabs(folder) and not re.match(r"[/\\]{2}", folder)  # noqa: PTH117
    if not (is_local and folder.isprintable() and os.path.isdir(folder)):  # noqa: PTH112
        return ""
    if sys.platform == "win32":  # this is for PowerShell, which also takes curly quotes for quotes
        quoted = re.sub("(['\u2018-\u201b])", r"\1\1", folder)
        return f"cd -LiteralPath '{quoted}'; "
    # In fish, a backslash can escape a closing quote.
    return "" if "\\" in folder else f"cd {shlex.quote(folder)} && "
