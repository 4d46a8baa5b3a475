"""Small transcripts for the gate to judge."""

import json
import shutil
from pathlib import Path

from made_up import write_trace
from turnsight.trace import Assistant, UserTurn, tool_call, tool_result


def turn(request="Mend the parser.", answer="One test is left.", failing=False):
    result = tool_result("1 failed, 2 passed", "error") if failing else tool_result("3 passed")
    return [UserTurn(request), tool_call("Bash", {"command": "pytest"}), result, Assistant(answer)]


def write_run(name, **options):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    return write_trace(Path(name), turn(**options))


def changed_bundle(model, name, /, **entries):
    """A copy of the model's bundle, with these entries in its manifest."""
    folder = Path(name).absolute()
    folder.mkdir(parents=True)
    for file in model.files:
        shutil.copyfile(model.bundle.folder / file, folder / file)
    (folder / "hindsight.json").write_text(json.dumps(model.bundle.manifest | entries))
    return folder


def bundle_that_flags_all(model, name):
    return changed_bundle(model, name, bands=[{"top": 0.05, "threshold": 0.0, "precision": 0.4}])


def inverted_bundle(model, name):
    return changed_bundle(model, name, calibration={"forecast_slope": "inverted"})
