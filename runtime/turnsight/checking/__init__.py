"""`check`: a gate for CI. It judges final turns, and the turns behind commits, by a project's settings."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path

from turnsight.batch.pipeline import Paths, list_files, score_files
from turnsight.checking.checkout import Checkout
from turnsight.checking.commits import judge_commits
from turnsight.checking.history import History, read_history
from turnsight.checking.policy import Finding, Policy, bundle_to_use
from turnsight.checking.result import CheckResult
from turnsight.checking.settings import SettingsError, find_settings, read_settings
from turnsight.checking.turns import WorkLog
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
    fail_commits: bool | None = None,
) -> CheckResult:
    """Judges the transcripts in `paths`, and those of the commits in `entire`, as `turnsight check` does.

    The settings come from `config`, or else from the nearest settings file, and an argument replaces its
    setting. A file that cannot be read makes the outcome "incomplete". Raises `InputError` for a wrong
    setting, and `BundleError` if the bundle is damaged or is not the pinned one.
    """
    arguments = {
        "fail-above": fail_above,
        "fail-on": fail_on if fail_on is None or isinstance(fail_on, str) else list(fail_on),
        "fail-commits": fail_commits,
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
        model = load(bundle_to_use(settings), precision=settings.precision, threads=threads)
    return _judge(Policy.of(settings, model), paths, entire, prompt=prompt, text=text)


def _judge(
    policy: Policy, paths: Paths, entire: str | None, *, prompt: str | None, text: bool
) -> CheckResult:
    # Without the cache, the result depends on the files alone, and the check writes nothing.
    score = partial(score_files, policy.model, text=text, prompt=prompt, cache=False)
    checkout, log = Checkout(), WorkLog()
    files: list[FileResult] = []
    findings: list[Finding] = []
    for file in score(list_files(paths), last=True, watch=log.watch):
        files.append(file)
        for final, works in zip(file.scores, log.take(), strict=bool(file.scores)):
            findings.append(policy.judge_final(final, works, checkout, from_checkpoint=False))
    history = (
        History() if entire is None else read_history(entire, lambda path: next(score(list_files(path))))
    )
    for conversation in history.conversations:
        if not conversation.is_outdated:
            final, works = conversation.turns[-1].score, [turn.work for turn in conversation.turns]
            findings.append(policy.judge_final(final, works, checkout, from_checkpoint=True))
    return CheckResult.of(policy, files + history.results, findings, judge_commits(history, policy, checkout))
