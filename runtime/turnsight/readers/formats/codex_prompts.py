"""Finds the person's words in Codex's user messages, in goals, and in answers to the agent's questions."""

import html
import re
from collections.abc import Iterable, Iterator
from typing import Any

from turnsight.readers.calls import arguments, typed_answers
from turnsight.readers.fields import Record, between_tags, string, string_or_none
from turnsight.readers.wrappers import Wrappers
from turnsight.trace import Event

WRAPPERS = Wrappers(
    blocks=("in-app-browser-context",),
    prefixes=(
        # Context.
        *("# AGENTS.md instructions", "<user_instructions>", "<environment_context>", "<external_"),
        *("<skill>", "<recommended_plugins>", "<codex_internal_context", "<goal_context>"),
        "Another language model started to solve this problem",
        "The next image is untrusted page evidence",
        # Other agents, hooks and automations.
        *("<subagent_notification>", "<agent_message_board_notification>", "<codex_delegation"),
        *("<hook_prompt", "<heartbeat", "<realtime_delegation>"),
        # Reports of what the person did.
        *("<turn_aborted>", "<user_action>", "<user_shell_command>"),
        *("<image name=", "<image>", "</image>", "<audio name=", "<audio>", "</audio>"),
        # Older versions gave these warnings in the user's role.
        "Warning: The maximum number of unified exec processes",
        "Warning: apply_patch was requested via ",
        "Warning: Your account was flagged for potentially high-risk",
    ),
    request_after=("## My request for Codex:",),
    patterns=(
        # A person may write this shorter heading too, so it counts only at the start or after context.
        r"(?s)\A(?:#++ [^\n]*+(?<=[:\r]).*\n)?## My request:",
        r"(?s)\A# Context from my IDE setup:.*",
        r"(?m)^The next image is untrusted page evidence.*+",
        r"(?s)\A.*\[OMX_TMUX_INJECT\]\Z",  # oh-my-codex types its own nudges into the terminal
    ),
)
_REQUEST_HEADING = "## My request"
# The app puts the comments that the person wrote on a page or a diff before the request's heading.
_COMMENT_LISTS = ("# Browser comments:", "# Diff comments:")
_COMMENT = re.compile(
    r"^Comment:\r?\n(.*?)(?=^## (?:User )?Comment \d|^# [A-Z][\w ]++:\r?$|\Z)", re.MULTILINE | re.DOTALL
)
# Codex records the prompt that these commands expand to.
_COMMANDS = {
    "Generate a file named AGENTS.md that serves as a contributor guide": "/init",
    "Review the current code changes (staged, unstaged, and untracked files)": "/review",
}
_ATTACHMENTS = ("input_image", "image", "local_image", "localImage", "input_audio", "audio", "local_audio")

_QUESTION_REPLY = "send_user_message_question_reply"
_NOTE = "user_note: "
_NO_OPTION_CHOSEN = "None of the above"

_GOAL_CONTEXT = ("<goal_context>", '<codex_internal_context source="goal"')
_GOAL_SET = re.compile(r'<codex_internal_context source="user_goal">\s*+User set the goal: (".*")')
_GOAL_CHARS_TO_COMPARE = 60


def typed_text(parts: Iterable[str]) -> str:
    """Join the parts of a user message, without the context that was added to them."""
    kept = (part.strip() for part in parts if _REQUEST_HEADING in part or WRAPPERS.typed(part))
    sent = "\n".join(part for part in kept if not WRAPPERS.is_machine_text(part))
    text = "\n".join([*_comments(sent), WRAPPERS.typed(sent)]).strip()
    if answers := async_answers(text):
        return "\n".join(answers)
    return next((command for prompt, command in _COMMANDS.items() if text.startswith(prompt)), text)


def _comments(sent: str) -> list[str]:
    context, heading, _ = sent.partition(_REQUEST_HEADING)
    if not (heading and context.startswith("#") and any(name in context for name in _COMMENT_LISTS)):
        return []
    return [WRAPPERS.unwrap(comment) for comment in _COMMENT.findall(context)]


def has_attachment(content: Any, parts: list[str]) -> bool:
    """Whether the person sent an image or a file. A message without words is then still theirs."""
    blocks = content if isinstance(content, list) else ()
    return any(block.get("type") in _ATTACHMENTS for block in blocks) or any(
        _REQUEST_HEADING in part and not WRAPPERS.is_machine_text(part.strip()) for part in parts
    )


def async_answers(text: str) -> list[str]:
    """The answers in a message that replies to questions which the agent did not wait for."""
    if not text.lstrip().startswith(f"<{_QUESTION_REPLY}>"):
        return []
    replies = arguments(f'{{"replies": {between_tags(text, _QUESTION_REPLY)}}}').get("replies")
    return [string(reply.get("answer")).strip() for reply in _objects(replies)]


def offered_options(args: Record) -> list[str]:
    """The options in a call that asks the person questions."""
    offered = [_NO_OPTION_CHOSEN]
    for question in _objects(args.get("questions")):
        options = question["options"] if isinstance(question.get("options"), list) else []
        labels = (option.get("label") if isinstance(option, dict) else option for option in options)
        offered += filter(None, map(string_or_none, labels))
    return offered


def answers_in(output: str, args: Record) -> list[Event]:
    """What the person typed into the result of `request_user_input`."""
    given = arguments(output).get("answers")
    secret = [question.get("id") for question in _objects(args.get("questions")) if question.get("isSecret")]
    answers = (
        string(answer).removeprefix(_NOTE)
        for question_id, reply in (given.items() if isinstance(given, dict) else ())
        if question_id not in secret
        for answer in reply["answers"]
    )
    return typed_answers(answers, offered_options(args))


def _objects(value: Any) -> list[Record]:
    """A model or a client wrote this list, so anything but an object is skipped."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


class Goals:
    """Finds the objectives that the person typed after `/goal`. Codex repeats each one many times."""

    def __init__(self) -> None:
        self._objective = ""
        self._agents_call = ""

    @property
    def remembered(self) -> tuple[str, str]:
        return self._objective, self._agents_call

    def note_call(self, source: str) -> None:
        """Take a call of `create_goal`: the agent can set itself a goal."""
        self._agents_call = source

    def from_event(self, event: Record) -> Iterator[str]:
        goal = event["goal"]
        objective, status = string(goal.get("objective")), goal.get("status", "active")
        is_progress = event.get("turnId") and goal.get("tokensUsed")
        if self._is_new(objective) and status == "active" and not is_progress:
            yield self._objective
        if status == "complete":  # the person may set the same goal again
            self._objective = self._agents_call = ""

    def from_context(self, parts: list[str]) -> Iterator[str]:
        """Not every version records an event for a goal, but all give the objective to the model."""
        for part in map(str.lstrip, parts):
            objective = ""
            if part.startswith(_GOAL_CONTEXT):
                objective = between_tags(part, "objective") or between_tags(part, "untrusted_objective")
            elif found := _GOAL_SET.match(part):
                objective = string(arguments(f'{{"objective": {found[1]}}}').get("objective"))
            if self._is_new(html.unescape(objective) if part.startswith(_GOAL_CONTEXT) else objective):
                yield self._objective

    def _is_new(self, objective: str) -> bool:
        if not (objective := objective.strip()) or html.unescape(objective) == html.unescape(self._objective):
            return False
        self._objective = objective
        opening = re.split(r"""[\n"'`\\]""", objective[:_GOAL_CHARS_TO_COMPARE])[0]  # a script escapes these
        return not (self._agents_call and opening in self._agents_call)
