"""Measures how far a hidden state is from those that an adapter was trained on."""

from collections.abc import Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import layer_norm, one_hot

RANK = 256
SHRINKAGE = 0.3  # of the mean variance; it is added to the variance in every direction
CLUSTERS = 24
EXPONENT = 0.96  # of the divisor; at 1, a prompt that is far from everything would not stand out
FALSE_ALARMS = 0.05


class DomainDistance(nn.Module):
    """A relative Mahalanobis distance. It is above 1 for a prompt that is off-topic.

    The squared distance to the nearest topic is divided by that to the training data as a whole, so that
    a prompt does not count as off-topic only because its topic is a varied one.
    """

    def __init__(self, tensors: Mapping[str, Tensor]) -> None:
        super().__init__()
        self.tensors = nn.ParameterDict({name: nn.Parameter(one, False) for name, one in tensors.items()})

    def forward(self, hidden: Tensor) -> Tensor:
        fitted = self.tensors
        centred = layer_norm(hidden, fitted["mean"].shape) - fitted["mean"]
        main = centred @ fitted["basis"]
        rest = (centred - main @ fitted["basis"].T).square().sum(1) / fitted["rest_variance"]
        to_topics = ((main @ fitted["whitening"])[:, None] - fitted["centres"]).square().sum(2)
        to_all = (main.square() / fitted["variances"]).sum(1)
        ratio = (to_topics.amin(1) + rest) / (to_all + rest + 1e-6) ** fitted["exponent"]
        distance: Tensor = ratio / fitted["limit"]
        return distance


def fit_domain(states: Tensor, domains: Sequence[str], folds: Tensor) -> DomainDistance:
    """The limit is set on states that were left out, because fitted ones lie closer than new ones will."""
    topics = _topics(layer_norm(states, states.shape[1:]), domains)
    distances = [
        DomainDistance(_fit(states[folds != fold], topics[folds != fold]))(states[folds == fold])
        for fold in folds.unique()
    ]
    limit = torch.cat(distances).quantile(1 - FALSE_ALARMS).clamp(min=1e-6)
    return DomainDistance(_fit(states, topics) | {"limit": limit})


def _fit(states: Tensor, topics: Tensor) -> dict[str, Tensor]:
    normed = layer_norm(states, states.shape[1:])
    centred = normed - normed.mean(0)
    _, spreads, directions = torch.linalg.svd(centred, full_matrices=False)
    basis, variances = directions[:RANK].T.contiguous(), spreads[:RANK].square() / len(states)
    floor = SHRINKAGE * centred.square().mean() + 1e-9
    main, topics = centred @ basis, topics.unique(return_inverse=True)[1]
    centres = _means(main, topics)
    within_variances, axes = torch.linalg.eigh((main - centres[topics]).T.cov(correction=0))
    whitening = (axes / (within_variances.clamp(min=0) + floor).sqrt()).contiguous()
    return {
        "mean": normed.mean(0),
        "basis": basis,
        "variances": variances + floor,
        "rest_variance": floor + (centred - main @ basis.T).square().mean(),
        "whitening": whitening,
        "centres": centres @ whitening,
        "exponent": torch.tensor(EXPONENT),
        "limit": torch.tensor(1.0),
    }


def _topics(states: Tensor, domains: Sequence[str]) -> Tensor:
    """A number for each state's topic: its domain, or a k-means cluster if there are only a few domains."""
    names, numbers = np.unique(domains, return_inverse=True)
    if len(names) >= CLUSTERS // 3:
        return torch.from_numpy(numbers)
    topics = torch.cdist(states, states[: min(CLUSTERS, 1 + len(states) // 20)]).argmin(1)
    for _ in range(10):
        topics = torch.cdist(states, _means(states, topics.unique(return_inverse=True)[1])).argmin(1)
    return topics


def _means(rows: Tensor, groups: Tensor) -> Tensor:
    members = one_hot(groups).float()
    return members.T @ rows / members.sum(0)[:, None]
