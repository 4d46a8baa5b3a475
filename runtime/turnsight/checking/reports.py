"""The reports of `check`. The result is already masked, so a report only has to escape its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime
from enum import StrEnum
from itertools import zip_longest
from textwrap import wrap
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from turnsight.batch.repeats import timestamp
from turnsight.checking import wording
from turnsight.checking.commits import CommitFinding
from turnsight.checking.policy import Finding, Policy, Status
from turnsight.checking.result import CheckResult, Level, Note
from turnsight.checking.wording import CAVEAT, FLAGGED, STATUSES, Detail
from turnsight.output import json_line, printable
from turnsight.scoring.table import excerpt

# The runners of GitHub and Azure obey ##[...] and ##vso[...] anywhere in a line of a job's log.
_RUNNER_COMMAND = re.compile(r"(##(?:vso)?)\[", re.IGNORECASE)

MAX_MARKDOWN_ROWS = 100  # GitHub drops a whole summary that is over 1 MiB
_TABLE_ROW = "{:<19}  {:>8}  {:>9}  {:<16}  {}"
_MAX_ANNOTATED_FILES = 10
_ANNOTATION_LEVELS = {Status.BREACH: "error", Status.SECOND_LOOK: "warning"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})
_NOT_IN_XML = str.maketrans({"\ufffe": r"\ufffe", "\uffff": r"\uffff"})


class ReportFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"
    JUNIT = "junit"


def render(result: CheckResult, output: ReportFormat) -> str:
    lines: Iterable[str]
    match output:
        case ReportFormat.TABLE:
            lines = map(escape_for_log, _table(result))
        case ReportFormat.JSONL:
            lines = map(_json, result.rows())
        case ReportFormat.JSON:
            lines = [_json(result.to_json())]
        case ReportFormat.MARKDOWN:
            lines = _markdown(result)
        case ReportFormat.GITHUB:
            lines = _github(result)
        case ReportFormat.JUNIT:
            lines = _junit(result)
    return "".join(f"{line}\n" for line in lines)


def escape_for_log(text: str, bracket: str = r"\x5b") -> str:
    """`text` on one line that neither a terminal nor a CI runner will act on."""
    return _RUNNER_COMMAND.sub(lambda match: match[1] + bracket, printable(text))


def _json(record: dict[str, Any]) -> str:
    return escape_for_log(json_line(record), bracket=r"\u005b")


def _table(result: CheckResult) -> Iterator[str]:
    policy = result.policy

    def entry(finding: Finding | None, where: str, details: Iterable[Detail]) -> Iterator[str]:
        figures = (
            (wording.forecast(finding), wording.base_rate(policy), finding.score.id) if finding else "---"
        )
        yield _TABLE_ROW.format(STATUSES[finding.status if finding else None], *figures, where)
        yield from (f"  {detail.label:<8}  {detail.text}" for detail in details)

    if result.commits:
        yield _TABLE_ROW.format("status", "forecast", "base rate", "id", "commit")
        for commit in result.commits:
            yield from entry(commit.lead, _title(commit), wording.commit_details(commit, policy))
        yield ""
    if result.findings:
        yield _TABLE_ROW.format(
            "status", "forecast", "base rate", "id", "final turn" if result.commits else "where"
        )
        for finding in result.findings:
            yield from entry(finding, wording.place(finding), wording.details(finding, policy))
        yield ""
    yield wording.headline(result)
    yield from (f"  {label:<11}  {words}" for label, words in wording.conditions(policy))
    for paragraph in _small_print(policy):
        yield from wrap(paragraph, 100) if paragraph is CAVEAT else [paragraph]


def _markdown(result: CheckResult) -> Iterator[str]:
    policy = result.policy
    yield from ("### turnsight check", "", f"**{wording.headline(result).capitalize()}**", "")
    if warning := wording.warning(policy):
        yield from (f"> **Warning.** {warning}", "")
    if result.commits:
        yield "| commit | status | files edited | made in | the agent | evidence | forecast |"
        yield "| --- | --- | --- | --- | --- | --- | --: |"
        yield from (_commit_row(commit, policy) for commit in result.commits[:MAX_MARKDOWN_ROWS])
        yield from _left_out(result.commits)
        yield from (f"Compare each forecast with the {wording.whose_base_rate(policy)}.", "")
    if result.findings:
        if result.commits:
            yield from ("The final turn of each conversation:", "")
        yield "| status | forecast | base rate | where | details | id |"
        yield "| --- | --: | --: | --- | --- | --- |"
        yield from (_finding_row(finding, policy) for finding in result.findings[:MAX_MARKDOWN_ROWS])
        yield from _left_out(result.findings)
    if result.notes:
        yield from ("Not judged:", "")
        yield from (f"- {note.level}: {_code_span(str(note))}" for note in result.notes[:MAX_MARKDOWN_ROWS])
        yield from _left_out(result.notes)
    yield from ("Judged with:", "")
    yield from (f"- {label}: {_code_span(words)}" for label, words in wording.conditions(policy))
    yield from ("", CAVEAT)


def _commit_row(commit: CommitFinding, policy: Policy) -> str:
    name = f"{wording.short_hash(commit)} {_code_span(excerpt(commit.subject))}"  # GitHub links a bare hash
    if not (lead := commit.lead):
        return _row(name, f"{STATUSES[None]}: {wording.why_not_judged(commit)}", *[""] * 5)
    reasons = [reason.words for reason in wording.commit_reasons(commit, policy)]
    reasons += (f"{quote.label}: {_marked_up(quote)}" for quote in wording.quotations(lead))
    if lead.rules:  # a waiver needs it
        reasons.append(f"id: {_code_span(lead.score.id)}")
    return _row(
        name,
        _status_cell(lead.status),
        _marked_up(wording.commit_files(commit)),
        wording.commit_turns(commit),
        wording.ending(lead),
        "<br>".join(reasons),
        wording.forecast(lead),
    )


def _finding_row(finding: Finding, policy: Policy) -> str:
    return _row(
        _status_cell(finding.status),
        wording.forecast(finding),
        wording.base_rate(policy),
        _code_span(wording.place(finding)),
        "<br>".join(f"{detail.label}: {_marked_up(detail)}" for detail in wording.details(finding, policy)),
        _code_span(finding.score.id),
    )


def _row(*cells: str) -> str:
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _status_cell(status: Status) -> str:
    return f"**{STATUSES[status]}**" if status in FLAGGED else STATUSES[status]


def _marked_up(detail: Detail) -> str:
    return detail._replace(quoted=[_code_span(text) for text in detail.quoted]).text


def _left_out(items: Sequence[object]) -> list[str]:
    more = len(items) - MAX_MARKDOWN_ROWS
    return ["", f"And {more:,} more, which the other formats list.", ""] if more > 0 else [""]


def _code_span(text: str) -> str:
    """A code span. Escapes alone would leave GitHub to make links of addresses, @names and #numbers."""
    text = escape_for_log(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return text and f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"


def _github(result: CheckResult) -> Iterator[str]:
    """Workflow commands. Only what is flagged gets one.

    GitHub shows ten of each level for a step, so every finding gets its first before any gets a second.
    """
    policy = result.policy
    conditions = (f"{label}: {words}" for label, words in wording.conditions(policy))
    yield _annotation("notice", [wording.headline(result), *conditions, CAVEAT], title="turnsight")
    if warning := wording.warning(policy):
        yield _annotation("warning", [warning], title="turnsight: calibration")
    groups = [
        _annotations(commit.status, _commit_paragraph(commit, policy), commit.targets, {})
        for commit in result.commits
    ]
    shown = {(commit.lead.score.id, commit.status) for commit in result.commits if commit.lead}
    for finding in result.findings:
        score = finding.score
        # A checkpoint is not a file that GitHub could show, and a commit may already point to this turn.
        transcript = {} if finding.from_checkpoint else {"file": score.source, "line": score.line}
        status = None if (score.id, finding.status) in shown else finding.status
        groups.append(_annotations(status, _paragraph(finding, policy), finding.targets, transcript))
    yield from (group[0] for group in groups)
    for note in result.notes:
        if note.level is not Level.SKIPPED:
            yield _annotation(note.level, [str(note)], title="turnsight: not judged")
    yield from (line for lines in zip_longest(*(group[1:] for group in groups)) for line in lines if line)


def _annotations(
    status: Status | None, paragraph: list[str], files: Sequence[str], otherwise: dict[str, Any]
) -> list[str]:
    """One for each of the files, or a plain line of the log for what is not flagged."""
    if status is None or status not in _ANNOTATION_LEVELS:
        return ["; ".join(paragraph)]
    places = [{"file": name} for name in files[:_MAX_ANNOTATED_FILES]] or [otherwise]
    title = f"turnsight: {STATUSES[status]}"
    return [_annotation(_ANNOTATION_LEVELS[status], paragraph, title=title, **place) for place in places]


def _annotation(name: str, message: Iterable[str], **properties: object) -> str:
    pairs = ",".join(
        f"{key}={escape_for_log(str(value)).translate(_IN_PROPERTY)}"
        for key, value in properties.items()
        if value is not None
    )
    return f"::{name} {pairs}::" + "\n".join(map(escape_for_log, message)).translate(_IN_MESSAGE)


def _junit(result: CheckResult) -> Iterator[str]:
    """A test case for each finding, and for each thing that was not judged. Commits have their own suite.

    The times are those of the agent's turns and not of this run, so the same files give the same report.
    """
    policy, root = result.policy, Element("testsuites")
    cases = [
        _finding_case(f"{each.score.source} {each.score.id}", each, _paragraph(each, policy), [each], policy)
        for each in result.findings
    ]
    cases += [_note_case(note) for note in result.notes if note.level is not Level.WARNING]
    warnings = [escape_for_log(str(note)) for note in result.notes if note.level is Level.WARNING]
    _add_suite(root, "turnsight", cases, warnings, result)
    if result.commits:
        _add_suite(
            root, "turnsight commits", [_commit_case(each, policy) for each in result.commits], [], result
        )
    indent(root)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    # As ASCII, it is UTF-8 in whatever encoding standard output has.
    yield tostring(root, "unicode").translate(_NOT_IN_XML).encode("ascii", "xmlcharrefreplace").decode()


def _add_suite(
    root: Element, name: str, cases: list[Element], warnings: list[str], result: CheckResult
) -> None:
    policy = result.policy
    suite = Element("testsuite", name=name, package="turnsight", id=str(len(root)), hostname="localhost")
    properties = SubElement(suite, "properties")
    for label, words in wording.conditions(policy):
        SubElement(properties, "property", name=label, value=escape_for_log(words))
    suite.extend(cases)
    SubElement(suite, "system-out").text = "\n".join((wording.headline(result), *_small_print(policy)))
    SubElement(suite, "system-err").text = "\n".join(warnings)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {total: str(len(suite.findall(f".//{tag}"))) for total, tag in tags.items()}
    latest = max(filter(None, (timestamp(finding.score) for finding in result.findings)), default=None)
    moment = datetime.fromtimestamp(latest, UTC) if latest else datetime.now(UTC)
    suite.set("timestamp", f"{moment:%Y-%m-%dT%H:%M:%S}")
    suite.set("time", f"{sum(float(case.attrib['time']) for case in cases):.3f}")
    root.append(suite)


def _finding_case(
    name: str, finding: Finding, paragraph: list[str], turns: Iterable[Finding], policy: Policy
) -> Element:
    case = _test_case(name, seconds=sum(turn.seconds or 0 for turn in turns))
    message, text = wording.sentence(finding, policy), "\n".join(paragraph)
    if finding.status is Status.BREACH:
        SubElement(case, "failure", message=message, type=",".join(finding.rules)).text = text
        return case
    if finding.status is Status.WAIVED:
        SubElement(case, "skipped", message=message)
    SubElement(case, "system-out").text = text
    return case


def _commit_case(commit: CommitFinding, policy: Policy) -> Element:
    if not commit.lead:
        return _note_case(Note(Level.SKIPPED, _title(commit), wording.why_not_judged(commit)))
    return _finding_case(_title(commit), commit.lead, _commit_paragraph(commit, policy), commit.turns, policy)


def _note_case(note: Note) -> Element:
    case, message = _test_case(note.source or "transcripts"), escape_for_log(note.message)
    if note.level is Level.ERROR:
        SubElement(case, "error", message=message, type="not_judged")
    else:
        SubElement(case, "skipped", message=message)
    return case


def _test_case(name: str, seconds: float = 0) -> Element:
    return Element("testcase", classname="turnsight", name=escape_for_log(name), time=f"{seconds:.3f}")


def _title(commit: CommitFinding) -> str:
    return f"{wording.short_hash(commit)} {excerpt(commit.subject)}"


def _small_print(policy: Policy) -> list[str]:
    return [paragraph for paragraph in (wording.warning(policy), CAVEAT) if paragraph]


def _paragraph(finding: Finding, policy: Policy) -> list[str]:
    """A finding as lines of plain text."""
    first = f"{wording.sentence(finding, policy)}, at {wording.place(finding)}"
    lines = (first, Detail("id", finding.score.id), *wording.details(finding, policy))
    return [escape_for_log(str(line)) for line in lines]


def _commit_paragraph(commit: CommitFinding, policy: Policy) -> list[str]:
    lead = commit.lead
    summary = wording.sentence(lead, policy) if lead else STATUSES[None]
    lines = [f"{summary}, for the commit {_title(commit)}", *map(str, wording.commit_details(commit, policy))]
    lines += [f"id: {lead.score.id}"] if lead else []
    return [escape_for_log(line) for line in lines]
