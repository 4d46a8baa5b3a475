"""A small head on a frozen, local language model gives the probability that its answer is wrong."""

from turnsight.adapter.scorer import Adapter, AdapterAnswer, AdapterScore, load_adapter
from turnsight.adapter.spec import Action, Thresholds

__all__ = ["Action", "Adapter", "AdapterAnswer", "AdapterScore", "Thresholds", "load_adapter"]
