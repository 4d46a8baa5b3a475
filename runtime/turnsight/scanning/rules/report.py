"""Rules for the terminal, and as Markdown to paste. `scan` uses the same sentences."""

import re
from collections.abc import Iterator, Mapping, Sequence

from turnsight.output import printable
from turnsight.scanning.rules import Rule
from turnsight.scanning.rules.written import Written
from turnsight.scanning.wording import counted, project_names

_PLACES = 3
_NAMES = 3
# A code span, a mention that Claude Code would import as a file, or a character that Markdown acts on.
_MARKUP = re.compile(
    r"(?P<code>(?<!`)`[^`]++`(?!`))|(?P<mention>(?<![\w`])@[^\s`]*[\w/])(?![^\s]*`)"
    r"|[\\`*<\[\]~$]|&(?=#?\w+;)|(?<![^\W_])_|_(?![^\W_])|^[#>+=|-]"
)


def rule_lines(rules: Sequence[Rule]) -> Iterator[str]:
    names = project_names(repository for rule in rules for repository in rule.repositories)
    any_checked = any(rule.checked for rule in rules)
    for number, rule in enumerate(rules, 1):
        lines = [f"{number:>2}. {rule.text}", f"    {how_often(rule, names)}"]
        for written in rule.written:
            lines += [f"    {since_written(written)}", f"      {written.path}:{written.line}  {written.text}"]
        if any_checked and (missing := not_written(rule, names)):
            lines.append(f"    {missing}")
        lines += (
            f"      {said.time:%Y-%m-%d}  {said.source}{'' if said.line is None else f':{said.line}'}"
            for said in rule.instances[:_PLACES]
        )
        yield from map(printable, lines)
        yield ""


def notes(rule: Rule, names: Mapping[str | None, str]) -> list[str]:
    """What `scan` says below a rule."""
    missing = not_written(rule, names) if rule.checked else None
    return [how_often(rule, names), *map(since_written, rule.written), *filter(None, [missing])]


def how_often(rule: Rule, names: Mapping[str | None, str]) -> str:
    """`names` holds a short name for each repository."""
    where = _listed([names[repository] for repository in rule.repositories if repository])
    place = f", in {where}" if where else ""
    if rule.count == 1:
        return f"You said this once, on {rule.last:%Y-%m-%d}{place}."
    times = f"{_times(rule.count)} in {counted(rule.conversations, 'conversation')}"
    return f"You said this {times}{place}. The last time was on {rule.last:%Y-%m-%d}."


def since_written(written: Written) -> str:
    name = re.split(r"[/\\]", written.path)[-1]
    start = f"{'Your own ' * bool(written.agent)}{name} seems to have had it since {written.added:%Y-%m-%d}"
    if written.said_since:
        return (
            f"{start}, but you have said it {_times(written.said_since)} since. The agent may be ignoring it."
        )
    if not written.conversations_since:
        return f"{start}. There is no later conversation yet."
    return f"{start}. You did not repeat it in {counted(written.conversations_since, 'later conversation')}."


def not_written(rule: Rule, names: Mapping[str | None, str]) -> str | None:
    if not rule.checked:
        return "No CLAUDE.md or AGENTS.md was found to compare it with."
    if not rule.written:
        files = dict.fromkeys(re.split(r"[/\\]", path)[-1] for path in rule.checked)
        return f"It was not found in {_listed(list(files), 'or')}."
    missing = _listed([names[repository] for repository in rule.missing_in], "or")
    return f"It was not found in the files of {missing}." if missing else None


def markdown_lines(rules: Sequence[Rule]) -> Iterator[str]:
    """A list for each repository, and one for the rules that several lack. Written rules are left out."""
    names = project_names(repository for rule in rules for repository in rule.repositories)
    lists: dict[str, list[Rule]] = {}
    for rule in rules:
        if missing := rule.missing_in:
            heading = "Several repositories" if len(missing) > 1 else names[missing[0]]
            lists.setdefault(heading, []).append(rule)
    for number, (heading, members) in enumerate(lists.items()):
        if len(lists) > 1:
            yield from (*[""] * bool(number), f"## {_as_markdown(heading)}", "")
        yield from (f"- {_as_markdown(rule.text)}" for rule in members)


def _as_markdown(text: str) -> str:
    """One line that shows as `text`. The person's code spans stay, since an agent reads the source."""

    def escape(match: re.Match[str]) -> str:
        return match["code"] or (f"`{match[0]}`" if match["mention"] else f"\\{match[0]}")

    return re.sub(r"^(\d+)([.)])", r"\1\\\2", _MARKUP.sub(escape, printable(text)))


def _times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count:,} times")


def _listed(names: Sequence[str], word: str = "and") -> str:
    shown = [*names[: _NAMES - 1], f"{len(names) - _NAMES + 1} more"] if len(names) > _NAMES else names
    return f"{', '.join(shown[:-1])} {word} {shown[-1]}" if len(shown) > 1 else "".join(shown)
