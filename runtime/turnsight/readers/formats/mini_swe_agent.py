"""Reads mini-swe-agent's trajectories. After the task, most user messages hold the shell's output."""

import re
from collections.abc import Iterator

from turnsight.readers.calls import feedback_reply
from turnsight.readers.fields import Record, said, text_of
from turnsight.readers.files import Home, configured_path
from turnsight.readers.formats.messages import MessagesReader
from turnsight.readers.wrappers import task_in
from turnsight.trace import Event, Harness, UserTurn

_IN_ITS_PROMPTS = ("COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT", "MINI_SWE_AGENT_FINAL_OUTPUT")
_COMMAND_FENCE = re.compile(r"```(?:mswea_bash_command|bash) *+\n")
_AROUND_THE_TASK = (
    ("Please solve this issue:", "\nYou can execute bash commands"),
    ("<pr_description>\nConsider the following PR description:", "</pr_description>"),
)
_NEW_TASK = "The user added a new task:"
_INTERRUPTED = "Interrupted by user:"
_NO_COMMENT = "Temporary interruption caught."
_REJECTED = ("Command not executed. ", "Commands not executed. ")
_FEEDBACK = "with the following message:"
_NOT_EXECUTED = "action was not executed"
_SHELL_LINE = "User command: \n```"
_HUMAN_MODE = "Switched to human mode."


class MiniSweAgentReader(MessagesReader):
    agent = "mini_swe_agent"
    _has_task = _after_shell_line = False
    _not_executed: tuple[str | None, ...] = ()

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
        self._has_task = self._after_shell_line = False
        self._not_executed = ()

    def message(self, message: Record) -> Iterator[Event]:
        is_shell_output, self._after_shell_line = self._after_shell_line, False
        extra = message.get("extra") or {}
        if message.get("object") == "response":  # from a model behind the Responses API
            self._not_executed = ()
            yield from self.each(message["output"], super().message, "item")
        elif extra.get("exception_info") == _NOT_EXECUTED:  # the message that says why comes next
            self._not_executed += (message.get("tool_call_id") or message.get("call_id"),)
        elif not is_shell_output or extra.get("interrupt_type") or message.get("role") == "assistant":
            yield from super().message(message)

    def user(self, message: Record) -> Iterator[Event]:
        text = text_of(message["content"]).strip()
        interrupt = (message.get("extra") or {}).get("interrupt_type")
        not_executed, self._not_executed = self._not_executed, ()
        if not self._has_task:
            self._has_task = True
            yield UserTurn(task_in(text, _AROUND_THE_TASK))
        elif interrupt == "UserNewTask" or text.startswith(_NEW_TASK):
            self.calls.pending.clear()
            yield UserTurn(text.removeprefix(_NEW_TASK).strip())
        elif text.startswith(_INTERRUPTED):
            self.calls.pending.clear()
            yield Harness("interrupt")
            if (comment := text.removeprefix(_INTERRUPTED).strip()) != _NO_COMMENT:
                yield UserTurn(comment)
        elif interrupt == "UserRejection" or text.startswith(_REJECTED):
            for call_id in not_executed or (None,):
                yield from self.calls.refused(call_id)
            yield from feedback_reply(text.partition(_FEEDBACK)[2])
        elif text.startswith(_SHELL_LINE):  # in human mode, the person runs the commands
            self._after_shell_line = True
        elif text != _HUMAN_MODE:
            yield from self.calls.result(None, text, "error" if interrupt == "FormatError" else None)

    def assistant(self, message: Record) -> Iterator[Event]:
        self._not_executed = ()
        words, *fenced = _COMMAND_FENCE.split(text_of(message.get("content")), maxsplit=1)
        if message.get("tool_calls") or not fenced:
            yield from super().assistant(message)
        else:
            yield from said(words)
            yield self.calls.call("bash", {"command": fenced[0].partition("\n```")[0]})
