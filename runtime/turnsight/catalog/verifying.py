"""Checks that a bundle's files match their hashes, and that its graphs run."""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from turnsight.adapter import load_adapter
from turnsight.adapter.spec import BASE_TEMPLATE, BASE_TOKENIZER, HEAD, AdapterSpec
from turnsight.bundle.folder import MANIFEST, Bundle, forecast_files
from turnsight.bundle.store import RECORD, Location, locate, places, shipped_bundles
from turnsight.errors import BundleError, TurnsightError, first_line
from turnsight.files import sha256
from turnsight.scoring.model import Model
from turnsight.trace import Assistant, UserTurn

_GRAPH_OR_WEIGHTS = re.compile(r"\w[\w.-]*\.onnx(?:[._]data)?", re.ASCII)
_WEIGHTS_SUFFIXES = (".data", "_data")
_QUESTION = "Does it run?"
_CONVERSATION = (UserTurn(_QUESTION), Assistant("It does."), UserTurn("Are you sure?"), Assistant("Yes."))


@dataclass(frozen=True, slots=True)
class Verification:
    problems: list[str]
    summary: str


def find_bundles(names: Sequence[str] = ()) -> Iterator[Location | BundleError]:
    """Yield the named bundles, or else all. An error is yielded too, so that it does not hide the rest."""
    if not names:
        yield from shipped_bundles()
    for name in names or places():
        try:
            yield locate(name) if isinstance(name, str) else Location.in_store(name)
        except BundleError as error:
            yield error


def verify(found: Location | BundleError) -> Verification:
    """Compare each file with the hashes in the manifest and the pull's record, and run each graph once."""
    if isinstance(found, BundleError):
        return Verification([str(found)], "")
    recorded = found.pulled.sha256 if found.pulled else {}
    try:
        bundle = Bundle.open(found.folder)
        names = list(dict.fromkeys([*files_of(bundle), *recorded]))
        problems = [problem for name in names if (problem := _file_problem(bundle, name, recorded.get(name)))]
        if not problems:
            _run(bundle)
    except TurnsightError as error:
        problems = [str(error)]
    if problems:
        return Verification(problems, f"{found.name}: failed{'; pull it again' if found.pulled else ''}")
    unhashed = [name for name in names if name not in bundle.hashes and name not in recorded]
    summary = f"{found.name}: runs; hashes match for {len(names) - len(unhashed)} of {len(names)} files"
    return Verification([], f"{summary}; no hash for {', '.join(unhashed)}" if unhashed else summary)


def _file_problem(bundle: Bundle, name: str, recorded: str | None) -> str | None:
    try:
        path = bundle.manifest_path if name == MANIFEST else bundle.file(name)
        if recorded and sha256(path) != recorded:
            return f"{path}: damaged: its SHA-256 is not the one in {RECORD}"
    except BundleError as error:
        return str(error)
    except OSError as error:
        return f"{bundle.folder / name}: {first_line(error)}"
    return None


def _run(bundle: Bundle) -> None:
    if bundle.forecast:
        for precision in bundle.forecast.precisions:
            Model(bundle.folder, precision).score(_CONVERSATION)
    if adapter := adapter_of(bundle):
        load_adapter(bundle.folder).score_hidden([1.0] * adapter.width)
        for precision in adapter.base.files if adapter.base else ():
            load_adapter(bundle.folder, precision=precision).score(_QUESTION)


def adapter_of(bundle: Bundle) -> AdapterSpec | None:
    return AdapterSpec.of(bundle) if bundle.has_adapter else None


def files_of(bundle: Bundle, exists: Callable[[str], bool] | None = None) -> list[str]:
    """List the files beside the manifest. They are chosen by role, so a manifest cannot add code to them.

    `exists` says whether an optional file is there, by default in the bundle's folder.
    """
    exists = exists or (lambda name: (bundle.folder / name).is_file())
    names: list[str] = []
    if forecast := bundle.forecast:
        for precision in forecast.precisions:
            names += forecast_files(forecast, precision).values()
    if adapter := adapter_of(bundle):
        names.append(HEAD)
        if adapter.base:
            graphs = [name for files in adapter.base.files.values() for name in files]
            if odd := [name for name in graphs if not _GRAPH_OR_WEIGHTS.fullmatch(name)]:
                raise BundleError(f"{bundle.manifest_path}: {odd[0]!r} is no ONNX file beside the manifest")
            names += [BASE_TOKENIZER, BASE_TEMPLATE, *graphs]
    weights = [name + suffix for name in names if name.endswith(".onnx") for suffix in _WEIGHTS_SUFFIXES]
    return list(dict.fromkeys([*names, *filter(exists, weights)]))
