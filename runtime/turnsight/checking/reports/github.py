"""Annotations, as the workflow commands of GitHub Actions."""

from collections.abc import Iterable, Iterator

from turnsight.checking.policy import Status
from turnsight.checking.reports import wording
from turnsight.checking.verdict import Level, Verdict

_COMMANDS = {Status.BREACH: "error", Status.SECOND_LOOK: "warning"}
_IN_MESSAGE = str.maketrans({"%": "%25", "\n": "%0A"})
_IN_PROPERTY = str.maketrans({"%": "%25", ":": "%3A", ",": "%2C"})


def lines(verdict: Verdict) -> Iterator[str]:
    """Only what needs a person is annotated, since GitHub shows ten of each level for a step."""
    conditions = (f"{label}: {words}" for label, words in wording.conditions(verdict.policy))
    yield _command("notice", [wording.headline(verdict), *conditions, wording.CAVEAT], title="turnsight")
    for finding in verdict.findings:
        paragraph, score = wording.paragraph(finding, verdict.policy), finding.score
        if command := _COMMANDS.get(finding.status):
            title = f"turnsight: {wording.STATUSES[finding.status]}"
            yield _command(command, paragraph, title=title, file=score.source, line=score.line)
        else:
            yield "; ".join(paragraph)
    for note in verdict.notes:
        if note.level is not Level.SKIPPED:
            yield _command(note.level, [str(note)], title="turnsight: not judged")


def _command(name: str, message: Iterable[str], **properties: object) -> str:
    pairs = ",".join(
        f"{key}={wording.inert(str(value)).translate(_IN_PROPERTY)}"
        for key, value in properties.items()
        if value is not None
    )
    return f"::{name} {pairs}::" + "\n".join(map(wording.inert, message)).translate(_IN_MESSAGE)
