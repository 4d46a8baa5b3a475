"""The readers that are tried after Claude Code's, the more particular before the more general."""

from turnsight.readers.base import Reader
from turnsight.readers.formats.aider import AiderReader
from turnsight.readers.formats.atif import AtifReader
from turnsight.readers.formats.canonical import CanonicalReader
from turnsight.readers.formats.claude_stream import ClaudeStreamReader
from turnsight.readers.formats.codex import CodexReader
from turnsight.readers.formats.codex_exec import CodexExecReader
from turnsight.readers.formats.copilot import CopilotReader
from turnsight.readers.formats.cursor import CursorReader
from turnsight.readers.formats.gemini import GeminiReader
from turnsight.readers.formats.messages import MessagesReader
from turnsight.readers.formats.mini_swe_agent import MiniSweAgentReader
from turnsight.readers.formats.opencode import OpenCodeReader
from turnsight.readers.formats.openhands import OpenHandsReader
from turnsight.readers.formats.openhands_v0 import OpenHandsV0Reader
from turnsight.readers.formats.pi import PiReader
from turnsight.readers.formats.specstory import SpecStoryReader
from turnsight.readers.formats.swe_agent import SweAgentReader

JSON_READERS: tuple[type[Reader], ...] = (
    CodexReader,
    CanonicalReader,
    ClaudeStreamReader,
    CodexExecReader,
    GeminiReader,
    OpenCodeReader,
    CopilotReader,
    PiReader,
    CursorReader,
    OpenHandsReader,
    OpenHandsV0Reader,
    AtifReader,
    SweAgentReader,
    MiniSweAgentReader,
    MessagesReader,
)
TEXT_READERS: tuple[type[Reader], ...] = (AiderReader, SpecStoryReader)
