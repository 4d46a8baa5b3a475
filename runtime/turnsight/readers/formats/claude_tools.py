"""Reads Claude Code's tool calls and results, and the words that a person typed into a result."""

import re
from collections.abc import Iterator
from typing import Any

from turnsight.readers.calls import Pending, typed_answers
from turnsight.readers.fields import Record, string, string_or_none, text_of
from turnsight.readers.formats.claude_prompts import INTERRUPT, WRAPPERS
from turnsight.trace import Diff, Event, Harness, diff, tool_call, tool_result
from turnsight.trace.tools import replacement_hunk

_OPS = {"PowerShell": "run"}
_EDIT_TOOLS = ("Edit", "MultiEdit", "Write", "NotebookEdit")
REFUSED_BY_PERSON = (
    "The user doesn't want to proceed with this tool use",
    "The user doesn't want to take this action",
)
_REFUSED_BY_RULE = ("Permission for this ", "Permission to use ", "Claude requested permissions to ")
_REFUSED_BY_HOOK = re.compile(r"Hook PreToolUse:\S++ denied this tool|PreToolUse:\S++ hook error: ")
_REFUSED_WITH_WORDS = "Permission for this tool use was denied"  # a rule gives the same, without words
_FEEDBACK = re.compile(r"[Tt]he user said:|The user provided the following reason for the rejection:")
_NOTE_AFTER_FEEDBACK = "\n\nNote: The user's next message may contain a correction"
# The CLI writes these in place of feedback, when the person leaves a list of questions.
_LEFT_QUESTIONS = ("The user wants to clarify these questions.", "The user has indicated they have provided")
_IMAGE_AS_FEEDBACK = "(See attached image)"

QUESTION_TOOL = "AskUserQuestion"
_ANSWER = re.compile(r'"="(.*?)"(?= selected preview:| user notes:|, "[^\n]*?"="|\. [A-Z]|\.?\Z)', re.DOTALL)
_ANSWER_SO_FAR = re.compile(r"^  Answer: (.*)", re.MULTILINE)
_NO_OPTION_CHOSEN = "(notes only)"
_MAX_ANSWER_CHARS = 20_000  # this bounds the search in a result that is not what it seems
_CANCELLED_WITH_SIBLING = ("<tool_use_error>Sibling tool call errored", "<tool_use_error>Cancelled: parallel")


class ClaudeTools:
    """Pairs results with calls, so that an edit becomes a diff only once it has been applied."""

    def __init__(self) -> None:
        self.pending = Pending[tuple[str, Record]]()
        self.feedback: list[str] = []
        """What the person typed with rejections. The reader takes it from here, and makes it a reply."""

    def call(self, block: Record) -> Event:
        tool, call_id = string(block["name"]), string_or_none(block.get("id"))
        args = block.get("input") or {}
        call = tool_call(tool, args, op=_OPS.get(tool), id=call_id)
        self.pending.add(call_id, (tool, args if tool in (*_EDIT_TOOLS, QUESTION_TOOL) else {}))
        return call

    def result(self, block: Record, details: Any, denial_kind: Any) -> list[Event]:
        call_id = string_or_none(block.get("tool_use_id"))
        tool, args = self.pending.pop(call_id) or ("", {})
        output = text_of(block.get("content"))
        details = details if isinstance(details, dict) else {}
        failed = block.get("is_error")
        answers = answers_in(output, args, details) if tool == QUESTION_TOOL or "answers" in details else []
        if failed and (is_refusal(output) or denial_kind == "user-rejected"):
            refusal, feedback = split_refusal(output)
            self.feedback += filter(None, [feedback])
            return [tool_result(refusal, "denied", call_id=call_id), Harness("denial"), *answers]
        if details.get("interrupted") or output.startswith(INTERRUPT):
            status = "interrupted"
        elif failed:
            status = "denied" if denial_kind else _failure(output)
        elif tool in _EDIT_TOOLS or "structuredPatch" in details:
            return [_applied_edit(args, details)]
        else:
            status = "ok"
        return [tool_result(output, status, call_id=call_id), *answers]


def is_refusal(output: str) -> bool:
    """Whether a tool's output says that the person rejected the call."""
    with_words = output.startswith(_REFUSED_WITH_WORDS) and bool(_FEEDBACK.search(output))
    return with_words or output.startswith(REFUSED_BY_PERSON)


def split_refusal(output: str) -> tuple[str, str]:
    """The CLI's sentences, and what the person typed. No forecast may see the second before it is a reply."""
    refusal, *rest = _FEEDBACK.split(output, maxsplit=1)
    feedback = WRAPPERS.unwrap("".join(rest)).partition(_NOTE_AFTER_FEEDBACK)[0].strip()
    if feedback == _IMAGE_AS_FEEDBACK:
        feedback = "[Image]"
    return refusal.rstrip(), "" if feedback.startswith(_LEFT_QUESTIONS) else feedback


def answers_in(output: str, args: Record, details: Record) -> list[Event]:
    """What the person typed in answer to the agent's questions. `details` may be empty."""
    if isinstance(details.get("answers"), dict):
        notes = (note.get("notes") for note in _objects(details.get("annotations")))
        given = [*details["answers"].values(), *notes]
    else:
        given = (_ANSWER_SO_FAR if is_refusal(output) else _ANSWER).findall(output[:_MAX_ANSWER_CHARS])
    questions = _objects(details.get("questions") or args.get("questions"))
    labels = (option.get("label") for question in questions for option in _objects(question.get("options")))
    offered = sorted(_texts([*labels, _NO_OPTION_CHOSEN]), key=len, reverse=True)
    answers = (_without_choices(answer.strip(), offered) for answer in _texts(given))
    return typed_answers(dict.fromkeys(answers), offered)  # a note often repeats its answer


def _without_choices(answer: str, offered: list[str]) -> str:
    """Where several options can be chosen, the answer lists them before any typed words."""
    for _ in offered:
        if answer in offered or not (chosen := [one for one in offered if answer.startswith(f"{one}, ")]):
            break
        answer = answer.removeprefix(f"{chosen[0]}, ")
    return answer


def _objects(value: Any) -> list[Record]:
    """The objects in a list or a map. A model wrote these, so anything else is skipped."""
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [item for item in items if isinstance(item, dict)]


def _texts(values: list[Any]) -> Iterator[str]:
    for value in values:
        yield from (text for text in (value if isinstance(value, list) else [value]) if isinstance(text, str))


def _failure(output: str) -> str:
    if output.startswith(_REFUSED_BY_RULE) or _REFUSED_BY_HOOK.match(output):
        return "denied"
    # A command that the person stopped has its exit code first.
    stopped = output.partition("\n")[2].startswith(INTERRUPT)
    return "interrupted" if stopped or output.startswith(_CANCELLED_WITH_SIBLING) else "error"


def _applied_edit(args: Record, details: Record) -> Diff:
    """Use the patch that the CLI recorded. If there is none, as for a new file, use the call's arguments."""
    path = string(details.get("filePath") or args.get("file_path") or args.get("notebook_path"))
    if patch := details.get("structuredPatch"):
        return diff(path, ("\n".join(hunk["lines"]) for hunk in patch))
    if content := args.get("content") or args.get("new_source") or details.get("content"):
        return diff(path, [replacement_hunk("", string(content))])
    edits = args.get("edits") or [args]
    hunks = (
        replacement_hunk(string(edit.get("old_string")), string(edit.get("new_string"))) for edit in edits
    )
    return diff(path, filter(None, hunks))
