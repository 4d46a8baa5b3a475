"""`scan`: how often a person corrects their agents, and which turns are worth reading."""

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from datetime import date, datetime
from pathlib import Path

from turnsight.batch.folding import with_folded_repositories
from turnsight.batch.pipeline import Paths, Progress, as_model, as_paths, discover, list_files, score_files
from turnsight.batch.quotes import Quotes
from turnsight.batch.repeats import reading, timestamp, without_repeats
from turnsight.errors import InputError
from turnsight.evaluation.gathering import LocatedLabels
from turnsight.scanning.result import Corrections, ScanResult
from turnsight.scanning.selection import Selection, SelectionError, modified_at, parse_moment
from turnsight.scanning.turns import (
    DatedTurn,
    clearest_corrections,
    interjections,
    runs_of_corrections,
    worth_a_second_look,
)
from turnsight.scoring.model import Model, StrPath
from turnsight.scoring.results import FileResult, FileStatus


def scan(
    paths: Paths | None = None,
    *,
    model: Model | StrPath | None = None,
    agents: str | Iterable[str] = (),
    projects: str | Iterable[str] = (),
    since: str | date | None = None,
    until: str | date | None = None,
    compare: str | date | None = None,
    labels: StrPath | None = None,
    text: bool = False,
    rules: int = 0,
    cache: bool = True,
    processes: bool = False,
    progress: Progress | None = None,
    keep_partial: bool = False,
) -> ScanResult:
    """Scores the transcripts in `paths`, or else this machine's, and sums them up as `turnsight scan` does.

    A file that cannot be read is reported in the result's `files`. `text` adds the words of every turn,
    with keys masked. `processes` allows worker processes, which need the usual `__main__` guard. With
    `keep_partial`, Ctrl-C returns the result so far. `labels` names a file of labels for a random sample of
    the replies, which corrects the rates. `rules` is how many standing instructions to look for.
    Raises `InputError` for a filter or labels that make no sense.
    """
    selection = Selection.parse(agents, projects, since, until)
    dividing_time = parse_moment(compare, "--compare")
    paths = None if paths is None else list(as_paths(paths))
    files = list_files(_discover(selection) if paths is None else paths)
    located = None
    if labels is not None:  # a mistake in the labels should fail before the scoring, which may be long
        located = LocatedLabels.find(Path(labels), paths)
        files = [file for file in files if os.path.realpath(file.source) != os.path.realpath(labels)]
    model = as_model(model)

    # The newest files go first, so that a scan that is stopped early is still of use.
    modified = {file.source: modified_at(file.source) for file in files}
    files.sort(key=lambda file: -modified[file.source])
    preview = selection.preview(modified)
    for index, file in enumerate(files):
        if not file.result and file.source in preview.excluded:
            files[index] = file.skipped(FileStatus.FILTERED_OUT)

    results: list[FileResult] = []
    try:
        with closing(
            score_files(model, files, cache=cache, processes=processes, progress=progress)
        ) as each_file:
            for result in each_file:
                results.append(result)
    except KeyboardInterrupt:
        if not keep_partial:
            raise
        for file in files[len(results) :]:
            results.append(file.result or FileResult(file.source, status=FileStatus.NOT_REACHED))

    results = with_folded_repositories(results, preview.folders)
    distinct = _dated_turns(results, modified)
    turns = [turn for turn in distinct if selection.holds(turn.score, turn.when)]
    if text:
        quotes = Quotes(turn.score for turn in turns)
        turns = [replace(turn, score=replace(turn.score, text=quotes.of(turn.score))) for turn in turns]
    read = [turn for turn in turns if reading(turn.score) is not None]
    known, label_warnings = located.by_turn(results, read) if located else ({}, [])
    person_error = model.config.reply.person_error if model.config.reply else 0.0
    corrections = Corrections.of(read, dividing_time, person_error, known) if read else None
    scanned = ScanResult(
        model=model,
        selection=selection,
        compare=dividing_time,
        files=tuple(results),
        turns=tuple(turns),
        repeated=sum(len(result.scores) for result in results) - len(distinct),
        filtered_out=len(distinct) - len(turns),
        corrections=corrections,
        unanswered=worth_a_second_look(turns, model.base_rate or 0),
        corrected=clearest_corrections(read),
        label_warnings=tuple(label_warnings),
        runs=runs_of_corrections(results, read),
        interjections=interjections(turns),
    )
    if not (rules and turns) or scanned.file_counts[FileStatus.NOT_REACHED]:
        return scanned
    from turnsight.scanning.rules import can_find_rules, find_rules

    try:
        if can_find_rules(model):
            return replace(scanned, rules=find_rules(turns, model, top=rules, cache=cache, progress=progress))
    except KeyboardInterrupt:
        if not keep_partial:
            raise
        return replace(scanned, rules_stopped=True)
    return scanned


def _discover(selection: Selection) -> Paths:
    try:
        return discover(selection.agents or None)
    except InputError as error:
        raise SelectionError(f"--agent: {error}; name its transcripts") from error


def _dated_turns(results: Sequence[FileResult], modified: dict[str, float]) -> list[DatedTurn]:
    """Each turn once, newest first."""
    turns = []
    for turn in without_repeats(score for result in results for score in result.scores):
        when = datetime.fromtimestamp(timestamp(turn.score) or modified[turn.score.source or ""])
        turns.append(DatedTurn(turn.score, turn.conversation, turn.request_reading, when.astimezone()))
    return sorted(turns, key=lambda turn: (turn.when, turn.score.turn), reverse=True)
