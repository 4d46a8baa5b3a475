"""Which files make up a bundle, whether they are whole, and whether it runs."""

import re
from collections.abc import Callable
from dataclasses import dataclass

from turnsight.adapter import load_adapter
from turnsight.adapter.spec import BASE_TEMPLATE, BASE_TOKENIZER, HEAD, AdapterSpec
from turnsight.bundle.folder import ENCODER, ENCODER_INT8, LEVEL2, MANIFEST, REPLY, TOKENIZER, Bundle
from turnsight.bundle.store import RECORD, PullRecord
from turnsight.errors import BundleError, TurnsightError, first_line
from turnsight.files import sha256
from turnsight.scoring.model import Model
from turnsight.trace import Assistant, UserTurn

_QUESTION = "Does it run?"
_CONVERSATION = (UserTurn(_QUESTION), Assistant("It does."), UserTurn("Are you sure?"), Assistant("Yes."))


@dataclass(frozen=True, slots=True)
class Verification:
    problems: list[str]
    checked: list[str]
    """The files that have a hash to be compared with."""
    unhashed: list[str]


def verify(bundle: Bundle, pulled: PullRecord | None = None) -> Verification:
    """Compare each file with the manifest and the pull's record, then run every graph once."""
    recorded = pulled.sha256 if pulled else {}
    names = list(dict.fromkeys([*files_of(bundle), *recorded]))
    problems = [problem for name in names if (problem := _file_problem(bundle, name, recorded.get(name)))]
    if not problems:
        try:
            _run(bundle)
        except TurnsightError as error:
            problems.append(str(error))
    hashed = {*bundle.hashes, *recorded}
    return Verification(
        problems, [name for name in names if name in hashed], [name for name in names if name not in hashed]
    )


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


_GRAPH_OR_WEIGHTS = re.compile(r"\w[\w.-]*\.onnx(?:[._]data)?", re.ASCII)
_WEIGHTS_SUFFIXES = (".data", "_data")


def adapter_of(bundle: Bundle) -> AdapterSpec | None:
    return None if bundle.manifest.get("adapter") is None else AdapterSpec.of(bundle)


def files_of(bundle: Bundle, exists: Callable[[str], bool] | None = None) -> list[str]:
    """All but the manifest, chosen by their roles: a manifest cannot add a pickle or code to them.

    `exists` says whether an optional file is there, by default in the bundle's folder.
    """
    exists = exists or (lambda name: (bundle.folder / name).is_file())
    names = []
    if forecast := bundle.forecast:
        names += [TOKENIZER, ENCODER, LEVEL2]
        names += [ENCODER_INT8] if forecast.int8 else []
        names += [REPLY] if forecast.reply else []
    if adapter := adapter_of(bundle):
        names.append(HEAD)
        if adapter.base:
            graphs = [name for files in adapter.base.files.values() for name in files]
            if odd := [name for name in graphs if not _GRAPH_OR_WEIGHTS.fullmatch(name)]:
                raise BundleError(f"{bundle.manifest_path}: {odd[0]!r} is no ONNX file beside the manifest")
            names += [BASE_TOKENIZER, BASE_TEMPLATE, *graphs]
    weights = [name + suffix for name in names if name.endswith(".onnx") for suffix in _WEIGHTS_SUFFIXES]
    return list(dict.fromkeys([*names, *filter(exists, weights)]))
