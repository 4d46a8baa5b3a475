"""Turns the results of many files into a few lines for standard error."""

from collections import Counter
from collections.abc import Iterator, Sequence

from turnsight.readers import WarningCode, describe_skipped
from turnsight.scoring.results import FileResult, FileStatus

_ERRORS_TO_NAME = 5
# A file with several of these codes is counted under the first.
_WARNING_GROUPS = {
    WarningCode.UNKNOWN_STORE: "are stores that this release cannot read",
    WarningCode.NO_TURN_READ: "look like transcripts, but no turn could be read",
    WarningCode.DAMAGED_RECORDS: "have damaged records, which were skipped or mended",
    WarningCode.UNKNOWN_TYPES: "have records of unknown type, which were skipped",
    WarningCode.HISTORY_ELSEWHERE: "were read only in part",
}
_COUNTED_AS = {
    "with no boundary": (FileStatus.NO_TURN, FileStatus.SUBAGENT),
    "unreadable": (FileStatus.UNREADABLE,),
    "not transcripts": (FileStatus.NOT_A_TRANSCRIPT,),
    "named twice": (FileStatus.NAMED_TWICE,),
}


def messages(result: FileResult) -> list[str]:
    """All the warnings about one file, and its error."""
    return [*result.warnings, result.error] if result.error else list(result.warnings)


def grouped_messages(results: Sequence[FileResult]) -> Iterator[str]:
    """One line for each kind of warning, and the first errors.

    Without the grouping, a new record type in an agent's format would print thousands of lines.
    """
    groups: dict[WarningCode, list[FileResult]] = {code: [] for code in _WARNING_GROUPS}
    for result in results:
        codes = {warning.code for warning in result.coded_warnings}
        if code := next((code for code in groups if code in codes), None):
            groups[code].append(result)
    for code, group in groups.items():
        if group:
            first = f"{group[0].source}: {describe_skipped(group[0].coded_warnings)}"
            many = f"{len(group):,} files {_WARNING_GROUPS[code]}; the first is {first}"
            yield first if len(group) == 1 else many
    errors = [result.error for result in results if result.error]
    yield from errors[:_ERRORS_TO_NAME]
    if rest := errors[_ERRORS_TO_NAME:]:
        yield f"and {len(rest):,} more unreadable; `turnsight scan --verbose` names them"


def count_line(statuses: Counter[FileStatus], boundaries: int) -> str:
    if not statuses.total():
        return "found no file to score"
    counts = [f"{statuses[FileStatus.SCORED]:,} scored"]
    for label, members in _COUNTED_AS.items():
        if count := sum(statuses[status] for status in members):
            counts.append(f"{count:,} {label}")
    return f"files: {', '.join(counts)}; boundaries: {boundaries:,}"
