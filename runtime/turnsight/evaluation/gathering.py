"""From paths, and perhaps a labels file, to cases."""

import os
from collections.abc import Sequence
from pathlib import Path

from turnsight.batch.batch import score_files
from turnsight.batch.notes import Notes
from turnsight.batch.repeats import without_repeats
from turnsight.batch.tally import Tally
from turnsight.errors import BundleError, InputError
from turnsight.evaluation.figures import Case, labelled_cases, read_cases
from turnsight.evaluation.labels import Label, read_labels
from turnsight.readers import Found, discover, find_files
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score


def gather_readings(model: Model, paths: Sequence[str], tally: Tally, *, cache: bool = True) -> list[Case]:
    """Each turn that has a reply, in these paths or else in this machine's transcripts."""
    if model.config.reply is None:
        raise BundleError(f"{model.name} cannot read replies: give --labels, or a bundle with reply.onnx")
    scores: list[Score] = []
    notes = Notes()
    tally.warn = notes.add
    files = find_files(paths, tally.fail) if paths else discover()
    distinct = {os.path.realpath(found.source): found for found in files}
    for found, result in score_files(model, distinct.values(), cache=cache):
        tally.add(result, expected=found.expected)
        scores += result.scores
    for line in notes.lines():
        tally.tell(line)
    if not tally.files:
        raise InputError("found no transcript" + ("" if paths else " on this machine; name a file or folder"))
    turns = without_repeats(scores)
    cases = list(read_cases(turns))
    if not cases:
        raise InputError(f"no turn has a reply to judge its forecast by ({tally})")
    repeats = f", of which {len(scores) - len(turns):,} repeat another file's" * (len(turns) < len(scores))
    tally.tell(f"{tally}{repeats}; replies: {len(cases):,}")
    return cases


def gather_labels(
    model: Model, paths: Sequence[str], labels_file: Path, tally: Tally, *, cache: bool = True
) -> list[Case]:
    """Each turn that has a label. Without paths, transcripts are looked for beside the labels."""
    by_source = _locate(read_labels(labels_file), paths or [str(labels_file.parent)], tally)
    cases: list[Case] = []
    files = (Found(source, expected=True) for source in by_source)
    for found, result in score_files(model, files, cache=cache):
        tally.add(result, expected=True)
        cases += labelled_cases(result.scores, by_source[found.source], tally.tell)
    if not cases:
        raise InputError(f"{labels_file}: no label matches a reply ({tally})")
    tally.tell(f"{tally}; labels matched: {len(cases):,} of {sum(map(len, by_source.values())):,}")
    return cases


def _locate(by_name: dict[str, list[Label]], paths: Sequence[str], tally: Tally) -> dict[str, list[Label]]:
    """A label's `file` is relative to a folder among `paths`, or is the end of a file among them."""
    folders = [path for path in paths if os.path.isdir(path)]  # noqa: PTH112 - Path.is_dir may raise
    files = [path for path in paths if path not in folders]
    by_source: dict[str, list[Label]] = {}
    missing = []
    for name, labels in by_name.items():
        relative = Path(name.replace("\\", "/"))
        candidates = [
            *(Path(folder, relative) for folder in folders),
            *(Path(file) for file in files if _ends_with(Path(file).absolute(), relative)),
        ]
        existing = filter(os.path.exists, map(str, candidates))
        sources = list({os.path.realpath(source): source for source in existing}.values())
        if len(sources) > 1:
            raise InputError(f"the labels' {name} could be {sources[0]} or {sources[1]}; name one folder")
        if sources:
            by_source.setdefault(sources[0], []).extend(labels)
        else:
            missing.append(name)
    if not by_source:
        raise InputError(f"no labelled transcript is in {', '.join(paths)}; the first would be {missing[0]}")
    for file in files:
        if str(Path(file)) not in by_source:
            tally.fail(f"{file}: no such transcript among those that the labels name")
    if missing and folders:  # whoever names only files wants only those
        tally.fail(f"labelled transcripts not found: {len(missing):,}, the first being {missing[0]}")
    return by_source


def _ends_with(path: Path, tail: Path) -> bool:
    return path.parts[-len(tail.parts) :] == tail.parts
