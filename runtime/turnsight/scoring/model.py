"""The loaded model: the package's front door."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from turnsight.bundle.folder import TOKENIZER, Bundle, forecast_files
from turnsight.bundle.graph import thread_count
from turnsight.bundle.manifest import Band
from turnsight.bundle.store import DEFAULT_BUNDLE, LIGHT_BUNDLE, locate, shipped
from turnsight.errors import (
    BundleError,
    EmptyFileError,
    InputError,
    TranscriptError,
    TranscriptWarning,
    UnknownFormatError,
    UnknownStoreError,
)
from turnsight.readers import FileWarning, WarningCode, describe_skipped, read_file, read_messages
from turnsight.scoring.conversation import Conversation
from turnsight.scoring.forecaster import Forecaster
from turnsight.scoring.rendering import features, render
from turnsight.scoring.results import FileResult, FileStatus, Meaning, Reply, Score
from turnsight.scoring.tokenizer import Tokenizer
from turnsight.trace import Event, Session, Trace, UserTurn
from turnsight.trace.canonical import as_event, is_framing

StrPath = str | os.PathLike[str]
Transcript = StrPath | Trace | Iterable[Event | Mapping[str, Any]]
Watch = Callable[[Trace], Trace]


def load(
    folder: StrPath | None = None,
    *,
    precision: str | None = None,
    threads: int | None = None,
    lazy: bool = False,
) -> "Model":
    """Load the bundle in `folder`, or turnsight-base.

    `folder` may also be a name: "turnsight-light", or "org/repo" once `turnsight models pull` has fetched it.
    `precision` is "fp32" or "int8", by default the bundle's choice; "fp32" without a `folder` loads
    turnsight-light. `threads` is by default what
    this process may use, up to four. Raises `BundleError` if the bundle cannot be used.

    `lazy` reads only the manifest now. The other files are checked and loaded when something is first scored,
    so a run that finds all its results in the cache never pays for them.
    """
    if folder is None:
        # The default bundle ships only in int8, and programs that ask for fp32 must keep working.
        found = shipped(LIGHT_BUNDLE if precision == "fp32" else DEFAULT_BUNDLE)
    else:
        found = locate(folder).folder
    return Model(found, precision, threads, lazy=lazy)


class Model:
    """Forecasts corrections. Threads may share one, and a pickled one loads again from its folder."""

    def __init__(
        self, folder: StrPath, precision: str | None = None, threads: int | None = None, *, lazy: bool = False
    ) -> None:
        self.bundle = Bundle.open(folder)
        self.config = self.bundle.require_forecast()
        self.precision = _choose_precision(self.bundle, precision)
        self.threads = thread_count(threads)
        self._arguments = (self.bundle.folder.absolute(), self.precision, threads)
        if not lazy:
            _ = self.forecaster

    @cached_property
    def forecaster(self) -> Forecaster:
        """For turnsight's own use. Its methods may change in any release."""
        return Forecaster(self.bundle, self.config, self.precision, self.threads)

    @property
    def name(self) -> str:
        return self.config.name

    @property
    def base_rate(self) -> float | None:
        """The share of replies in the training data that were corrections, if the bundle says."""
        return self.config.base_rate

    @property
    def bands(self) -> list[Band]:
        """The thresholds of the highest forecasts in that data, the narrowest band first."""
        return sorted(self.config.bands or ())

    @property
    def calibrated_on(self) -> str:
        """Whose turns the base rate and the bands describe. Reports say it beside them."""
        return "the history that it was calibrated on" if self.config.calibration else "the training corpus"

    @property
    def calibration_warning(self) -> str | None:
        """Why this calibrated bundle's probabilities should not be relied on, or None. Reports show it."""
        return self.config.calibration_warning

    @property
    def files(self) -> list[str]:
        """The names of the bundle's files that this precision needs, besides the manifest."""
        return list(forecast_files(self.config, self.precision).values())

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the bundle: equal fingerprints give equal scores at one precision."""
        return self.bundle.fingerprint(self.files)

    def score(self, transcript: Transcript, *, last: bool = False, text: bool = False) -> list[Score]:
        """A score for each boundary of a file, a `Trace`, or a list of events or of API messages.

        `last` keeps only the final one, and `text` adds the words around each. Raises
        `TranscriptError` for a file that cannot be read; skipped lines give a `TranscriptWarning`.
        """
        if not isinstance(transcript, str | os.PathLike):
            return list(self.forecaster.score_trace(_as_trace(transcript), last=last, text=text))
        result = self._score_path(os.fspath(transcript), last=last, text=text)
        for warning in result.warnings:
            warnings.warn(warning, TranscriptWarning, stacklevel=2)
        return list(result.scores)

    def score_file(
        self,
        path: StrPath,
        *,
        last: bool = False,
        text: bool = False,
        prompt: str | None = None,
        watch: Watch | None = None,
    ) -> FileResult:
        """Like `score`, but errors and warnings are part of the result and are not raised.

        `prompt` is for the output of a headless run, which does not hold its prompt. `watch` gets each
        trace and returns the one to score, so a caller can see the events of a file that is read only once.
        """
        source = os.fspath(path)
        try:
            return self._score_path(source, last=last, text=text, prompt=prompt, watch=watch)
        except UnknownFormatError as error:
            status = FileStatus.NO_TURN if isinstance(error, EmptyFileError) else FileStatus.NOT_A_TRANSCRIPT
            coded = (FileWarning(WarningCode.UNKNOWN_STORE),) if isinstance(error, UnknownStoreError) else ()
            return FileResult(
                source, error=str(error), is_transcript=False, status=status, coded_warnings=coded
            )
        except TranscriptError as error:
            return FileResult(source, error=str(error), status=FileStatus.UNREADABLE)

    def read(self, text: str) -> Reply:
        """Read one message from a person: is it a correction of an agent's work, and of which kind?"""
        return self.forecaster.read(UserTurn(text))

    def meaning(self, text: str) -> Meaning:
        """Whether a person's message states a standing instruction, and its vector.

        Raises `BundleError` if the bundle has no transformer for messages, as `turnsight-light` has none.
        """
        return self.forecaster.meaning(UserTurn(text).text)

    def conversation(self, session_id: str | None = None, agent: str = "other") -> Conversation:
        """A live conversation, whose scores equal those of the whole trace."""
        return Conversation(self.forecaster, Session(agent, session_id))

    def inputs(self, events: Sequence[Event]) -> list[dict[str, Any]]:
        """The encoder's input for each event: its `text`, `input_ids` and `feat`. A port must match these."""
        tokenize = Tokenizer.from_file(self.bundle.file(TOKENIZER), self.config.max_len)
        texts = [render(event, self.config.max_chars) for event in events]
        rows = zip(texts, features(events).tolist(), strict=True)
        return [{"text": text, "input_ids": tokenize(text), "feat": feat} for text, feat in rows]

    def _score_path(
        self, source: str, *, last: bool, text: bool, prompt: str | None = None, watch: Watch | None = None
    ) -> FileResult:
        scores: list[Score] = []
        coded: list[FileWarning] = []
        subagent = False
        for trace in read_file(source, coded.append):
            prompted = replace(trace, events=_with_prompt(trace.events, prompt)) if prompt else trace
            scores += self.forecaster.score_trace(
                watch(prompted) if watch else prompted, last=last, text=text
            )
            subagent |= trace.session.subagent
        status, sentences = FileStatus.SCORED, [describe_skipped(coded)]
        if not scores:
            status = FileStatus.SUBAGENT if subagent else FileStatus.NO_TURN
            coded.append(FileWarning(WarningCode.SUBAGENT if subagent else WarningCode.NO_BOUNDARY))
            sentences.append(coded[-1].sentence())
        messages = tuple(f"{source}: {sentence}" for sentence in sentences if sentence)
        return FileResult(source, tuple(scores), messages, status=status, coded_warnings=tuple(coded))

    def __reduce__(self) -> tuple[type["Model"], tuple[Path, str, int | None]]:
        return Model, self._arguments

    def __repr__(self) -> str:
        return f"<turnsight.Model {self.name} {self.precision}>"


def _choose_precision(bundle: Bundle, requested: str | None) -> str:
    if requested not in (None, "fp32", "int8"):
        raise InputError(f"precision must be 'fp32' or 'int8', not {requested!r}")
    spec = bundle.require_forecast()
    precision = requested or ("int8" if spec.precision == "int8" else "fp32")
    if precision not in spec.precisions:
        remedy = "`turnsight quantize` adds them" if precision == "int8" else "`turnsight export` makes them"
        raise BundleError(f"{bundle.folder}: this bundle has no {precision} graphs; {remedy}")
    return precision


def _with_prompt(events: Iterable[Event], prompt: str) -> Iterator[Event]:
    """Gives `prompt` to the first turn that lacks one. A later turn answered something else."""
    rest = iter(events)
    for event in rest:
        if isinstance(event, UserTurn) and event.missing:
            yield replace(event, text=prompt, missing=False)
            break
        yield event
    yield from rest


def _as_trace(transcript: Trace | Iterable[Event | Mapping[str, Any]]) -> Trace:
    if isinstance(transcript, Trace):
        return transcript
    if not isinstance(transcript, Iterable) or isinstance(transcript, Mapping | bytes):
        raise InputError(f"expected a path, a Trace or a list of events, not {type(transcript).__name__}")
    items: Iterator[Any] = iter(transcript)
    first = list(islice(items, 1))
    items = chain(first, items)
    if first and isinstance(first[0], Mapping) and "role" in first[0]:
        return read_messages(items)
    return Trace(as_event(event) for event in items if not is_framing(event))
