"""A team's labelled turns, as a frozen bundle sees them when it scores."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch

from turnsight.batch.repeats import without_repeats
from turnsight.bundle.graph import Floats
from turnsight.errors import TranscriptError
from turnsight.evaluation.figures import MIN_GROUPS, Case, labelled_cases
from turnsight.evaluation.gathering import LocatedLabels
from turnsight.evaluation.labels import Label
from turnsight.readers import read_traces
from turnsight.scoring.level2 import Feeds
from turnsight.scoring.model import Model
from turnsight_export.networks.adjustment import Adjustment
from turnsight_export.training.descent import progress

_PROBES = 8


class _Seen(NamedTuple):
    logits: list[float]
    features: Floats


class FrozenTurns:
    """Each labelled turn once, with the bundle's logits and the features that `adjustment` reads."""

    def __init__(
        self, model: Model, adjustment: Adjustment, labels: LocatedLabels, tell: Callable[[str], None]
    ) -> None:
        self._forecaster = model.forecaster
        self._adjustment = adjustment
        self.probes: list[Feeds] = []
        """Level 2's inputs at a few turns, to check a graph on."""
        problems = [str(missing.result.error) for missing in labels.not_found if missing.result]
        found: list[tuple[Case, _Seen]] = []
        for path in progress(sorted(labels.by_source), "reading"):
            try:
                found += self._read(path, labels.by_source[path], problems.append)
            except TranscriptError as error:
                problems.append(str(error))
        for problem in problems:  # told only now, so that none runs into the progress bar
            tell(problem)
        # A copy of a turn in another fold would be tested on after it was trained on.
        turns = without_repeats(case.score for case, _ in found)
        conversations = {id(turn.score): turn.conversation for turn in turns}
        kept = [(case, seen) for case, seen in found if id(case.score) in conversations]
        repeats = f"; {len(found) - len(kept):,} of those repeat a turn" if len(kept) < len(found) else ""
        tell(f"matched {len(found):,} of {labels.count:,} labels to a reply{repeats}")
        self.cases = [case for case, _ in kept]
        if len({case.group for case in self.cases}) < MIN_GROUPS:  # one team is often one group
            self.cases = [replace(case, group=conversations[id(case.score)]) for case in self.cases]
        self.logits = np.array([seen.logits for _, seen in kept], np.float64)
        self.features = np.array([seen.features for _, seen in kept], np.float64)

    def _read(self, path: str, labels: list[Label], tell: Callable[[str], None]) -> list[tuple[Case, _Seen]]:
        scores, seen, level2 = [], {}, self._forecaster.level2
        for trace in read_traces(path, tell):
            for pending in self._forecaster.new_cursor().pending(trace):
                (score,) = self._forecaster.score([pending], trace, text=False)
                feeds = level2.inputs([pending.snapshot])
                tensors = {name: torch.from_numpy(feed) for name, feed in feeds.items()}
                features = self._adjustment.features(tensors)[0].numpy()
                scores.append(score)
                seen[id(score)] = _Seen(level2([pending.snapshot])[0].heads, features)
                if len(self.probes) < _PROBES:
                    self.probes.append(feeds)
        return [(case, seen[id(case.score)]) for case in labelled_cases(scores, labels, tell)]
