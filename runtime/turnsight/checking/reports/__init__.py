"""The gate's verdict in each format. It comes masked; a format only has to keep text from being markup."""

from enum import StrEnum

from turnsight.checking.reports import github, junit, markdown, records, table
from turnsight.checking.verdict import Verdict


class CheckFormat(StrEnum):
    TABLE = "table"
    JSONL = "jsonl"
    JSON = "json"
    MARKDOWN = "markdown"
    GITHUB = "github"
    JUNIT = "junit"


_LINES = {
    CheckFormat.TABLE: table.lines,
    CheckFormat.JSONL: records.rows,
    CheckFormat.JSON: records.document,
    CheckFormat.MARKDOWN: markdown.lines,
    CheckFormat.GITHUB: github.lines,
    CheckFormat.JUNIT: junit.lines,
}


def render(verdict: Verdict, output: CheckFormat) -> str:
    return "".join(f"{line}\n" for line in _LINES[output](verdict))
