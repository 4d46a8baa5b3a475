"""Scoring many files: from the cache where it can, and across processes where that pays."""

import os
from collections.abc import Callable, Collection, Generator, Iterable
from contextlib import ExitStack, closing

from turnsight.batch.cache import Cache, file_key
from turnsight.readers import Found
from turnsight.scoring.model import Model
from turnsight.scoring.results import FileResult

# About two seconds of work. Starting the processes takes a quarter of that.
MIN_BYTES_FOR_PROCESSES = 32_000_000

Progress = Callable[[int, int], None]
"""Hears how many bytes have been scored, and of how many. What the cache holds is in neither."""


def score_files(
    model: Model,
    found: Iterable[Found],
    *,
    last: bool = False,
    text: bool = False,
    cache: bool = True,
    progress: Progress = lambda done, total: None,
) -> Generator[tuple[Found, FileResult], None, None]:
    """What became of each file, in the order given. Closing it early keeps what has been finished."""
    files = list(found)
    settings = f"{model.fingerprint} {model.precision} last={last}"
    with ExitStack() as stack:
        store = stack.enter_context(Cache()) if cache and not text else None
        keys = [file_key(file.source, settings) if store else None for file in files]
        cached = [bool(store and key and store.has(key)) for key in keys]
        missing = {number: file.source for number, file in enumerate(files) if not cached[number]}
        sizes = {number: _size(source) for number, source in missing.items()}
        done, total = 0, sum(sizes.values())
        progress(done, total)
        fresh = stack.enter_context(closing(_score_afresh(model, missing, total, last=last, text=text)))
        ready: dict[int, FileResult] = {}
        for number, file in enumerate(files):
            if cached[number]:  # unless another process has cleared the cache since
                kept = store.get(key, file.source) if store and (key := keys[number]) else None
                yield file, kept or model.score_file(file.source, last=last)
                continue
            while number not in ready:  # those that overtake a long file are cached without waiting for it
                finished, result = next(fresh)
                ready[finished] = result
                if store and (key := keys[finished]) and key == file_key(result.source, settings):
                    store.put(key, result)  # it did not change as we read it
                done += sizes[finished]
                progress(done, total)
            yield file, ready.pop(number)


def _score_afresh(
    model: Model, sources: dict[int, str], size: int, *, last: bool, text: bool
) -> Generator[tuple[int, FileResult], None, None]:
    # A transformer keeps every core busy by itself, and is too large to load twice.
    if model.config.light_encoder and model.threads > 1 and _worth_processes(sources.values(), size):
        from turnsight.batch.workers import score_in_processes

        yield from score_in_processes(model, sources, last=last, text=text)
    else:
        for number, source in sources.items():
            yield number, model.score_file(source, last=last, text=text)


def _worth_processes(sources: Collection[str], size: int) -> bool:
    if len(sources) < 2 or any(source == "-" or source.startswith(("/dev/", "/proc/")) for source in sources):
        return False  # another process would not have our pipes
    return size >= MIN_BYTES_FOR_PROCESSES


def _size(source: str) -> int:
    try:
        return os.path.getsize(source)  # noqa: PTH202
    except (OSError, ValueError):  # reading it will say what is wrong
        return 0
