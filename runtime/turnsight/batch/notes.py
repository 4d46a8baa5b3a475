"""Warnings about many files, in a few lines: an agent's new record type would otherwise print thousands."""

from collections.abc import Iterator

# The words that mark a reader's warning, and what is said of all such files. The first match counts.
_SORTS = {
    ": no turn could be read": "look like transcripts, but no turn could be read",
    " damaged record": "have damaged records, which were skipped or mended",
    " of unknown type (": "have records of unknown type, which were skipped",
    "": "were read only in part",
}
_ONLY_COUNTED = ": no boundary: "


class Notes:
    def __init__(self) -> None:
        self._warnings: dict[str, list[str]] = {sort: [] for sort in _SORTS.values()}

    def add(self, warning: str) -> None:
        if _ONLY_COUNTED not in warning:
            self._warnings[next(sort for mark, sort in _SORTS.items() if mark in warning)].append(warning)

    def lines(self) -> Iterator[str]:
        for sort, warnings in self._warnings.items():
            if len(warnings) == 1:
                yield warnings[0]
            elif warnings:
                yield f"{len(warnings):,} files {sort}; the first is {warnings[0]}"
