"""Sets each row's `repository`. It depends on the disk and on other files, so a cached value may be stale."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace

from turnsight.repositories import Folder, fold_folders, repository_of
from turnsight.scoring.results import FileResult, Score


def with_current_repository(
    result: FileResult, locate: Callable[[str | None, str | None], str | None] = repository_of
) -> FileResult:
    """A cached result as it would be if its file were scored now. `locate` may remember folders for a run."""
    folders = {folder_of(score) for score in result.scores}
    return _with(result, {folder: locate(*folder) for folder in folders})


def with_folded_repositories(
    results: Sequence[FileResult], others: Iterable[Folder] = ()
) -> list[FileResult]:
    """The results of a whole history, with one name for each repository. `others` are more of its folders."""
    repositories = fold_folders([*others, *(folder_of(score) for file in results for score in file.scores)])
    return [_with(result, repositories) for result in results]


def folder_of(score: Score) -> Folder:
    return Folder(score.project, score.remote)


def _with(result: FileResult, repositories: Mapping[Folder, str | None]) -> FileResult:
    if all(score.repository == repositories[folder_of(score)] for score in result.scores):
        return result
    scores = (replace(score, repository=repositories[folder_of(score)]) for score in result.scores)
    return replace(result, scores=tuple(scores))
