"""From paths to one `FileResult` for each file. Every command that takes many files uses these two steps.

1. `list_files` expands folders, and marks a file that several paths lead to.
2. `score_files` takes each result from the cache, or scores the file here or in a worker process.

A command adds its own policy around them. It may reorder or skip files between the steps, and it decides
what each status and warning code means for its result.
"""

import os
from collections.abc import Callable, Collection, Generator, Iterable, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any, Self

from turnsight import readers
from turnsight.batch.cache import Cache
from turnsight.batch.folding import with_current_repository
from turnsight.batch.resuming import score_resuming
from turnsight.readers import STANDARD_INPUT, FileWarning, Found, WarningCode, find_files
from turnsight.repositories import repository_of
from turnsight.scoring.model import Model, StrPath, Watch, load
from turnsight.scoring.results import FileResult, FileStatus

# This is about two seconds of work. Starting the processes takes a quarter of that.
MIN_BYTES_FOR_PROCESSES = 32_000_000
_LANGUAGE_COST = 5  # format 3 takes about this many times as long for each byte

Paths = StrPath | Iterable[StrPath]
Progress = Callable[[int, int], None]
"""Is called with the bytes scored so far and the bytes to score. Cached files are in neither number."""
ScoreFile = Callable[..., FileResult]


@dataclass(frozen=True, slots=True)
class InputFile:
    source: str
    expected: bool = True
    """It is an error if this is not a transcript. That is false for most files that a folder holds."""
    named: bool = False
    """The user gave this very path, so it is also an error if the file is empty."""
    result: FileResult | None = None
    """Is set if the file does not need to be read."""
    discovered: bool = False
    """It was found in an agent's own folder, and the user did not ask for it."""

    def skipped(self, status: FileStatus, error: str | None = None) -> Self:
        return replace(self, result=FileResult(self.source, error=error, status=status))


def discover(agents: str | Iterable[str] | None = None) -> list[Found]:
    """This machine's transcripts, of these agents or of all that keep them in a fixed folder.

    No transcript is opened. Raises `InputError` for an agent that has no such folder.
    """
    return list(readers.discover(None if agents is None else agent_names(agents)))


def agent_names(agents: str | Iterable[str]) -> tuple[str, ...]:
    """The names as rows spell them: "Claude-Code" becomes "claude_code"."""
    names = [agents] if isinstance(agents, str) else agents
    return tuple(name.lower().replace("-", "_") for name in names)


def as_model(model: Model | StrPath | None) -> Model:
    """The library's functions take a loaded model, a bundle's folder or name, or None for the default."""
    return load(model) if model is None or isinstance(model, str | os.PathLike) else model


def as_paths(paths: Paths) -> Iterable[StrPath]:
    """The library's functions take one path or many."""
    return [paths] if isinstance(paths, str | os.PathLike) else paths


def list_files(paths: Paths) -> list[InputFile]:
    """An entry for each file at or below `paths`, and for each folder that cannot be listed."""
    files: list[InputFile] = []
    index_of: dict[str, int] = {}

    def add(file: InputFile) -> None:
        index = index_of.setdefault(os.path.realpath(file.source), len(files))
        if index < len(files):  # the file counts once, and the stricter of its two paths applies
            first = files[index]
            expected, named = first.expected or file.expected, first.named or file.named
            files[index] = replace(first, expected=expected, named=named)
            file = file.skipped(FileStatus.NAMED_TWICE)
        files.append(file)

    for path in as_paths(paths):
        if isinstance(path, Found):
            add(InputFile(path.source, path.expected, discovered=path.agent is not None))
            continue
        given = os.fspath(path)

        def add_error(error: str, folder: str = given) -> None:
            files.append(InputFile(folder).skipped(FileStatus.UNREADABLE, error))

        for found in find_files([given], add_error):
            add(InputFile(found.source, found.expected, named=found.source == given))
    return files


def score_files(
    model: Model,
    files: Sequence[InputFile],
    *,
    last: bool = False,
    text: bool = False,
    prompt: str | None = None,
    watch: Watch | None = None,
    cache: bool = True,
    processes: bool = False,
    progress: Progress | None = None,
) -> Generator[FileResult, None, None]:
    """One result for each of `files`, in their order. A result has an `error` only if it is unreadable.

    If the generator is closed early, the files that were finished stay in the cache. With `watch`, as
    `Model.score_file` takes it, each file is read in this process just before its result is yielded.
    """
    score = partial(_score_file, last=last, text=text, prompt=prompt, watch=watch)
    use_cache = cache and not (text or prompt or watch)
    processes = processes and not watch
    settings = _cache_settings(model, last=last) if use_cache else None
    sources = [file.source for file in files if not file.result]
    with closing(_score_in_order(model, score, sources, settings, processes, progress)) as results:
        for file in files:
            yield file.result or _classify_error(next(results), file)


def cached_results(model: Model, sources: Iterable[str]) -> dict[str, FileResult]:
    """What the cache holds for these files. It scores nothing."""
    with Cache(_cache_settings(model, last=False)) as cache:
        return {source: result for source in sources if (result := cache.get(cache.key(source), source))}


def _cache_settings(model: Model, *, last: bool) -> str:
    return f"{model.fingerprint} {model.precision} last={last}"


def _classify_error(result: FileResult, file: InputFile) -> FileResult:
    """A folder may hold other files, and an agent that is opened and closed leaves an empty transcript.

    An agent may also move to a store that we cannot read yet. That must not fail a scan of all the agents.
    """
    if not result.error:
        return result
    if file.discovered and (store := FileWarning(WarningCode.UNKNOWN_STORE)) in result.coded_warnings:
        return replace(result, error=None, warnings=(f"{result.source}: {store.sentence()}",))
    result = replace(result, coded_warnings=())
    if not result.is_transcript and not file.expected:
        return replace(result, error=None, status=FileStatus.NOT_A_TRANSCRIPT)
    if result.status is FileStatus.NO_TURN and not file.named:
        return replace(result, error=None)
    return replace(result, status=FileStatus.UNREADABLE)


def _score_in_order(
    model: Model,
    score: ScoreFile,
    sources: Sequence[str],
    cache_settings: str | None,
    processes: bool,
    progress: Progress | None,
) -> Generator[FileResult, None, None]:
    """`cache_settings` holds all that a result depends on besides its file. None turns the cache off."""
    with ExitStack() as stack:
        cache = stack.enter_context(Cache(cache_settings))
        if cache.is_usable:
            score = partial(score, cache_settings=cache_settings)
        keys = {source: cache.key(source) for source in sources}
        sizes = {source: size_of(source) for source in sources if not cache.has(keys[source])}
        done, total = 0, sum(sizes.values())
        fresh = stack.enter_context(closing(_score_uncached(model, score, sizes, processes)))
        ready: dict[str, FileResult] = {}
        locate = lru_cache(None)(repository_of)  # many transcripts share a folder
        if progress:
            progress(done, total)
        for source in sources:
            if source not in sizes:  # another process may have cleared the cache since we looked
                cached = cache.get(keys[source], source)
                yield with_current_repository(cached, locate) if cached else score(model, source)
                continue
            while source not in ready:  # a file that overtakes a long one is cached without waiting for it
                result = next(fresh)
                ready[result.source] = result
                cache.put(keys[result.source], result)
                done += sizes[result.source]
                if progress:
                    progress(done, total)
            yield ready.pop(source)


def _score_uncached(
    model: Model, score: ScoreFile, sizes: dict[str, int], processes: bool
) -> Generator[FileResult, None, None]:
    """The results in the order in which they finish."""
    # An event encoder that is a transformer keeps every core busy by itself, and it is too large to load
    # several times. Format 3's texts are too short for that.
    parallel = processes and model.config.light_encoder and model.threads > 1
    work = sum(sizes.values()) * (_LANGUAGE_COST if model.config.language else 1)
    if parallel and work >= MIN_BYTES_FOR_PROCESSES and _can_share(sizes):
        from turnsight.batch.workers import score_in_processes

        yield from score_in_processes(model, score, sizes)
    else:
        yield from (score(model, source) for source in sizes)


def _score_file(model: Model, source: str, cache_settings: str | None = None, **options: Any) -> FileResult:
    resumed = cache_settings and score_resuming(model, source, cache_settings, last=options["last"])
    return resumed or model.score_file(source, **options)


def _can_share(sources: Collection[str]) -> bool:
    """Another process would not have our pipes."""
    has_pipe = any(source == STANDARD_INPUT or source.startswith(("/dev/", "/proc/")) for source in sources)
    return len(sources) > 1 and not has_pipe


def size_of(source: str) -> int:
    try:
        return os.path.getsize(source)  # noqa: PTH202
    except OSError:  # reading the file will report the error
        return 0
