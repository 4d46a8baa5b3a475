"""The one line that the person may see."""

from dataclasses import replace

from turnsight.bundle.manifest import Band
from turnsight.errors import BundleError
from turnsight.hook.stop import Stop, with_last_message
from turnsight.readers import read_traces
from turnsight.scoring.model import Model
from turnsight.scoring.results import Score


def top_band(model: Model) -> Band:
    """Raises `BundleError` if the bundle has none, or no base rate to show."""
    bands, path = model.bands, model.bundle.manifest_path
    if not bands or model.base_rate is None:
        raise BundleError(f"{path}: the hook needs `bands` and `base_rate`; `turnsight calibrate` adds them")
    return bands[0]


def forecast(model: Model, stop: Stop) -> Score | None:
    """The score of the turn that has just ended, or None if the agent has not acted in it."""
    scores: list[Score] = []
    for trace in read_traces(stop.transcript):
        scores = model.score(replace(trace, events=with_last_message(trace.events, stop)), last=True)
    return scores[0] if scores and scores[0].reply is None else None


def notice(model: Model, stop: Stop) -> str | None:
    """None unless the forecast is in the top band. It holds no text of the transcript."""
    band = top_band(model)
    score = forecast(model, stop)
    if score is None or score.p_correction < band.threshold:
        return None
    line = (
        f"turnsight: worth a second look. Chance of a correction {score.p_correction:.2f}, "
        f"base rate {model.base_rate:.2f} (top {band.top:.0%} of turns)."
    )
    return f"{line} Also, {score.evidence[0].description}." if score.evidence else line
