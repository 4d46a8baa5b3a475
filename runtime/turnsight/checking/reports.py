"""The reports of `check`. The result is already masked, so a report only has to escape its text."""

import re
from collections.abc import Iterable, Iterator, Sequence
from enum import StrEnum
from textwrap import wrap
from typing import Any
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from turnsight.checking.result import (
    FORECAST_RULE,
    CheckResult,
    Finding,
    Level,
    Note,
    Outcome,
    Policy,
    Status,
)
from turnsight.output import json_line, printable
from turnsight.scoring.table import excerpt

CAVEAT = (
    "The forecast is a modest signal of whether a person would correct the agent, not a review of the code. "
    "Most corrections go unflagged, and accuracy on unattended runs is unmeasured."
)
STATUSES = {
    Status.BREACH: "breach",
    Status.SECOND_LOOK: "worth a second look",
    Status.WAIVED: "waived",
    Status.NOT_FLAGGED: "not flagged",
}
OUTCOMES = {Outcome.BREACH: "breach", Outcome.INCOMPLETE: "incomplete", Outcome.NO_BREACH: "no breach"}

# The runners of GitHub and Azure obey ##[...] and ##vso[...] anywhere in a line of a job's log.
_RUNNER_COMMAND = re.compile(r"(##(?:vso)?)\[", re.IGNORECASE)

MAX_MARKDOWN_ROWS = 100  # GitHub drops a whole summary that is over 1 MiB
_TABLE_ROW = "{:<19}  {:>8}  {:>9}  {:<16}  {}"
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
    if result.findings:
        yield _TABLE_ROW.format("status", "forecast", "base rate", "id", "where")
        for finding in result.findings:
            figures = _forecast(finding), _base_rate(policy)
            yield _TABLE_ROW.format(STATUSES[finding.status], *figures, finding.score.id, _place(finding))
            for label, words in (*_reasons(finding, policy), *_quotations(finding)):
                yield f"  {label:<8}  {words}"
        yield ""
    yield _headline(result)
    yield from (f"  {label:<11}  {words}" for label, words in _conditions(policy))
    yield from wrap(CAVEAT, 100)


def _markdown(result: CheckResult) -> Iterator[str]:
    policy = result.policy
    yield from ("### turnsight check", "", f"**{_headline(result).capitalize()}**", "")
    if result.findings:
        yield "| status | forecast | base rate | where | details | id |"
        yield "| --- | --: | --: | --- | --- | --- |"
        yield from (_markdown_row(finding, policy) for finding in result.findings[:MAX_MARKDOWN_ROWS])
        yield from _left_out(result.findings)
    if result.notes:
        yield from ("Not judged:", "")
        yield from (f"- {note.level}: {_code_span(str(note))}" for note in result.notes[:MAX_MARKDOWN_ROWS])
        yield from _left_out(result.notes)
    yield from ("Judged with:", "")
    yield from (f"- {label}: {_code_span(words)}" for label, words in _conditions(policy))
    yield from ("", CAVEAT)


def _markdown_row(finding: Finding, policy: Policy) -> str:
    status = STATUSES[finding.status]
    details = [f"{label}: {words}" for label, words in _reasons(finding, policy)]
    details += (f"{label}: {_code_span(words)}" for label, words in _quotations(finding))
    cells = (
        f"**{status}**" if finding.status in (Status.BREACH, Status.SECOND_LOOK) else status,
        _forecast(finding),
        _base_rate(policy),
        _code_span(_place(finding)),
        "<br>".join(details),
        _code_span(finding.score.id),
    )
    return "| " + " | ".join(cell.replace("|", r"\|") for cell in cells) + " |"


def _left_out(items: Sequence[object]) -> list[str]:
    more = len(items) - MAX_MARKDOWN_ROWS
    return ["", f"And {more:,} more, which the other formats list.", ""] if more > 0 else [""]


def _code_span(text: str) -> str:
    """A code span. Escapes alone would leave GitHub to make links of addresses, @names and #numbers."""
    text = escape_for_log(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    return f"`{text}`" if fence == "`" else f"{fence} {text} {fence}"


def _github(result: CheckResult) -> Iterator[str]:
    """Workflow commands. GitHub shows ten of each level for a step, so only flagged turns get one."""
    conditions = (f"{label}: {words}" for label, words in _conditions(result.policy))
    yield _annotation("notice", [_headline(result), *conditions, CAVEAT], title="turnsight")
    for finding in result.findings:
        paragraph, score = _paragraph(finding, result.policy), finding.score
        if command := _ANNOTATION_LEVELS.get(finding.status):
            title = f"turnsight: {STATUSES[finding.status]}"
            yield _annotation(command, paragraph, title=title, file=score.source, line=score.line)
        else:
            yield "; ".join(paragraph)
    for note in result.notes:
        if note.level is not Level.SKIPPED:
            yield _annotation(note.level, [str(note)], title="turnsight: not judged")


def _annotation(name: str, message: Iterable[str], **properties: object) -> str:
    pairs = ",".join(
        f"{key}={escape_for_log(str(value)).translate(_IN_PROPERTY)}"
        for key, value in properties.items()
        if value is not None
    )
    return f"::{name} {pairs}::" + "\n".join(map(escape_for_log, message)).translate(_IN_MESSAGE)


def _junit(result: CheckResult) -> Iterator[str]:
    """One test case for each finding, and one for each thing that was not judged."""
    root = Element("testsuites")
    suite = SubElement(root, "testsuite", name="turnsight")
    properties = SubElement(suite, "properties")
    for label, words in _conditions(result.policy):
        SubElement(properties, "property", name=label, value=escape_for_log(words))
    suite.extend([_finding_case(finding, result.policy) for finding in result.findings])
    suite.extend([_note_case(note) for note in result.notes if note.level is not Level.WARNING])
    SubElement(suite, "system-out").text = f"{_headline(result)}\n{CAVEAT}"
    if warnings := [escape_for_log(str(note)) for note in result.notes if note.level is Level.WARNING]:
        SubElement(suite, "system-err").text = "\n".join(warnings)
    tags = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}
    suite.attrib |= {total: str(len(suite.findall(f".//{tag}"))) for total, tag in tags.items()}
    indent(root)
    yield '<?xml version="1.0" encoding="UTF-8"?>'
    # As ASCII, it is UTF-8 in whatever encoding standard output has.
    yield tostring(root, "unicode").translate(_NOT_IN_XML).encode("ascii", "xmlcharrefreplace").decode()


def _finding_case(finding: Finding, policy: Policy) -> Element:
    case = _test_case(f"{finding.score.source} {finding.score.id}")
    paragraph = "\n".join(_paragraph(finding, policy))
    if finding.status is Status.BREACH:
        message = _sentence(finding, policy)
        SubElement(case, "failure", message=message, type=",".join(finding.rules)).text = paragraph
        return case
    if finding.status is Status.WAIVED:
        SubElement(case, "skipped", message=_sentence(finding, policy))
    SubElement(case, "system-out").text = paragraph
    return case


def _note_case(note: Note) -> Element:
    case = _test_case(note.source or "transcripts")
    SubElement(
        case, "error" if note.level is Level.ERROR else "skipped", message=escape_for_log(note.message)
    )
    return case


def _test_case(name: str) -> Element:
    return Element("testcase", classname="turnsight", name=escape_for_log(name))


# The sentences that the reports for people share.


def _headline(result: CheckResult) -> str:
    judged = len(result.findings)
    flagged = (status for status in Status if status is not Status.NOT_FLAGGED and result.count(status))
    counts = [f"{judged:,} judged"]
    for status in flagged:
        count = result.count(status)
        what = "in breach" if status is Status.BREACH else STATUSES[status]
        counts.append(f"{count:,} {what}" + (f" ({count / judged:.1%})" if judged > 1 else ""))
    rest = {
        "could not be checked": sum(note.level is Level.ERROR and bool(note.source) for note in result.notes),
        "read in part": result.count(Level.WARNING),
        "skipped": result.count(Level.SKIPPED),
        "not transcripts": result.other_files,
    }
    counts += (f"{count:,} {what}" for what, count in rest.items() if count)
    return f"{OUTCOMES[result.outcome]}: {', '.join(counts)}"


def _conditions(policy: Policy) -> Iterator[tuple[str, str]]:
    """What the result depends on besides the transcripts, as labels and values."""
    model, settings, band = policy.model, policy.settings, policy.band
    yield "model", f"{model.name}, {model.precision}"
    yield "hash", model.fingerprint + (" (pinned)" if settings.model_hash else "")
    slope, offset = model.config.heads.correction
    yield "calibration", f"Platt a={slope:.4f} b={offset:.4f}, base rate {_base_rate(policy)}"
    rules = [] if settings.fail_above is None else [f"a forecast above {settings.fail_above}"]
    yield "fails on", ", ".join([*rules, *settings.fail_on]) or "nothing (advisory)"
    if band:
        share = f"the bundle's top {band.top:.0%}"
        if isinstance(band.precision, int | float):
            share += f", of which {band.precision:.0%} were corrected"
        yield "threshold", f"worth a second look from {band.threshold:.3f}: {share}"
    else:
        yield "threshold", "none for a second look, since this bundle has no bands"
    if settings.file:
        yield "settings", str(settings.file)


def _base_rate(policy: Policy) -> str:
    return "unknown" if policy.model.base_rate is None else f"{policy.model.base_rate:.3f}"


def _forecast(finding: Finding) -> str:
    return f"{finding.score.p_correction:.3f}"


def _place(finding: Finding) -> str:
    score = finding.score
    return f"{score.source}" if score.line is None else f"{score.source}:{score.line}"


def _sentence(finding: Finding, policy: Policy) -> str:
    return f"{STATUSES[finding.status]}: forecast {_forecast(finding)}, base rate {_base_rate(policy)}"


def _reasons(finding: Finding, policy: Policy) -> Iterator[tuple[str, str]]:
    """Why a finding has its status, as labels and values. None of this text comes from a transcript."""
    if FORECAST_RULE in finding.rules:
        yield "rule", f"the forecast is above {policy.settings.fail_above}"
    for fact in finding.score.evidence:
        words = fact.description + ("" if fact.line is None else f" (line {fact.line})")
        yield ("rule", f"{fact.code}: {words}") if fact.code in finding.rules else ("evidence", words)
    if finding.score.prompt_missing:
        yield "note", "forecast without this turn's prompt, which the transcript lacks"


def _quotations(finding: Finding) -> Iterator[tuple[str, str]]:
    """The waiver and the transcript's text, as labels and values. Other people wrote these."""
    if finding.waiver:
        yield "waiver", excerpt(finding.waiver)
    if text := finding.score.text:
        for label, words in (("request", text.request), ("answer", text.answer), ("reply", text.reply)):
            if words and words.strip():
                yield label, excerpt(words)


def _paragraph(finding: Finding, policy: Policy) -> list[str]:
    """A finding as lines of plain text."""
    details = [("id", finding.score.id), *_reasons(finding, policy), *_quotations(finding)]
    lines = [f"{_sentence(finding, policy)}, at {_place(finding)}"]
    return [escape_for_log(line) for line in (*lines, *(f"{label}: {words}" for label, words in details))]
