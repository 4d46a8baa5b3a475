"""Reads mini-swe-agent's trajectories. After the task, most user messages hold the shell's output."""

import re
from collections.abc import Iterator

from turnsight.readers.fields import Record, said, text_of
from turnsight.readers.files import Home, configured_path
from turnsight.readers.formats.messages import MessagesReader
from turnsight.trace import Event, Harness, UserTurn

_IN_ITS_PROMPTS = ("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")
_COMMAND_FENCE = re.compile(r"```(?:mswea_bash_command|bash) *+\n")
_NEW_TASK = "The user added a new task:"
_INTERRUPTED = "Interrupted by user:"
_REJECTED = ("Command not executed. The user rejected", "Commands not executed. The user rejected")


class MiniSweAgentReader(MessagesReader):
    agent = "mini_swe_agent"
    _has_task = False

    @staticmethod
    def home() -> Home:
        from platformdirs import user_config_path

        folder = configured_path("MSWEA_GLOBAL_CONFIG_DIR", user_config_path("mini-swe-agent"))
        return Home(folder, ("*.traj.json",))

    @staticmethod
    def recognises(record: Record) -> bool:
        if "trajectory_format" in record:
            return True
        opening = record["messages"][:2] if isinstance(record.get("messages"), list) else [record]
        texts = (item.get("content") for item in opening if isinstance(item, dict) and "role" in item)
        return any(isinstance(text, str) and word in text for text in texts for word in _IN_ITS_PROMPTS)

    def begin(self) -> None:
        super().begin()
        self._has_task = False

    def message(self, message: Record) -> Iterator[Event]:
        if message.get("object") == "response":  # from a model behind the Responses API
            return self.each(message["output"], super().message, "item")
        return super().message(message)

    def user(self, message: Record) -> Iterator[Event]:
        text = text_of(message["content"]).strip()
        interrupt = (message.get("extra") or {}).get("interrupt_type")
        if not self._has_task or interrupt == "UserNewTask" or text.startswith(_NEW_TASK):
            self._has_task = True
            self.calls.pending.clear()
            yield UserTurn(text.removeprefix(_NEW_TASK).strip())
        elif text.startswith(_INTERRUPTED):
            self.calls.pending.clear()
            yield Harness("interrupt")
            yield UserTurn(text.removeprefix(_INTERRUPTED).strip())
        elif interrupt == "UserRejection" or text.startswith(_REJECTED):
            yield from self.calls.refused(None)
        else:
            yield from self.calls.result(None, text, "error" if interrupt == "FormatError" else None)

    def assistant(self, message: Record) -> Iterator[Event]:
        words, *fenced = _COMMAND_FENCE.split(text_of(message.get("content")), maxsplit=1)
        if message.get("tool_calls") or not fenced:
            yield from super().assistant(message)
        else:
            yield from said(words)
            yield self.calls.call("bash", {"command": fenced[0].partition("\n```")[0]})
