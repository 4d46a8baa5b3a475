"""`check`: a gate for CI, which judges the final turn of each conversation against a project's settings."""

from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

from turnsight.batch.pipeline import Paths, list_files, score_files
from turnsight.checking.entire import score_range
from turnsight.checking.result import CheckResult, Policy
from turnsight.checking.settings import SettingsError, find_settings, read_settings
from turnsight.scoring.model import Model, StrPath, load
from turnsight.scoring.results import FileResult
from turnsight.trace.text import well_formed


def check(
    paths: Paths = (),
    *,
    entire: str | None = None,
    prompt: str | None = None,
    fail_above: float | None = None,
    fail_on: str | Iterable[str] | None = None,
    review_budget: str | float | None = None,
    config: StrPath | None = None,
    text: bool = False,
    model: Model | StrPath | None = None,
    model_hash: str | None = None,
    precision: str | None = None,
    threads: int | None = None,
) -> CheckResult:
    """Judges the transcripts in `paths`, and those of the commits in `entire`, as `turnsight check` does.

    The settings come from `config`, or else from the nearest settings file, and an argument replaces its
    setting. A file that cannot be read makes the outcome "incomplete". Raises `InputError` for a wrong
    setting, and `BundleError` if the bundle is damaged or is not the pinned one.
    """
    arguments = {
        "fail-above": fail_above,
        "fail-on": fail_on if fail_on is None or isinstance(fail_on, str) else list(fail_on),
        "review-budget": review_budget,
        "model": None if model is None or isinstance(model, Model) else Path(model),
        "model-hash": model_hash,
        "precision": precision,
    }
    settings = read_settings(Path(config)) if config else find_settings()
    settings = settings.updated({key: value for key, value in arguments.items() if value is not None}, "--")
    if prompt is not None and not (prompt := well_formed(prompt.strip())):
        raise SettingsError("the prompt is empty")
    if not isinstance(model, Model):
        model = load(settings.model, precision=settings.precision, threads=threads)
    policy = Policy.of(settings, model)

    def score(paths: Paths) -> Iterator[FileResult]:
        # Without the cache, the result depends on the files alone, and the check writes nothing.
        return score_files(policy.model, list_files(paths), last=True, text=text, prompt=prompt, cache=False)

    from_git = () if entire is None else score_range(entire, lambda path: next(score(path)))
    return CheckResult.of(policy, chain(score(paths), from_git))
