"""Python gives the results that the JavaScript package is held to. `live.py` says how to write them again."""

import gzip
import json

import pytest

import turnsight
from reference import live
from reference.live_cases import CONVERSATIONS, MESSAGES, REFUSED
from turnsight.errors import InputError

STALE = "if this change is meant, run: PYTHONPATH=tests python -m reference.live"
each_bundle = pytest.mark.parametrize("bundle", live.BUNDLES, ids=lambda bundle: bundle.name)


def reference_of(bundle):
    return json.loads(gzip.decompress(live.reference_path(bundle).read_bytes()))


def flat(value, path=""):
    if not isinstance(value, dict | list):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {name: leaf for key, item in items for name, leaf in flat(item, f"{path}.{key}").items()}


@each_bundle
def test_the_stored_cases_and_token_ids_are_current(bundle):
    reference = reference_of(bundle)
    assert [reference[key] for key in ("conversations", "texts", "refused")] == [
        CONVERSATIONS,
        MESSAGES,
        REFUSED,
    ], STALE
    assert reference["token_ids"] == live.token_ids(bundle, MESSAGES), STALE


@each_bundle
def test_each_precision_gives_the_stored_results(bundle):
    for precision in turnsight.load(bundle).config.precisions:
        stored = reference_of(bundle)["precisions"][precision]
        expected = flat(stored["results"])
        model = live.load(bundle, precision, stored["transformer"])
        found = flat(live.results(model, CONVERSATIONS, MESSAGES))
        assert found == pytest.approx(expected, abs=live.TOLERANCE), STALE
        if stored["transformer"]:
            found = flat(live.results(live.load(bundle, precision), CONVERSATIONS, MESSAGES))
            gaps = [abs(found[path] - value) for path, value in expected.items() if isinstance(value, float)]
            assert max(gaps) <= live.INT8_TRANSFORMER_TOLERANCE["largest"], STALE
            assert sum(gaps) / len(gaps) <= live.INT8_TRANSFORMER_TOLERANCE["mean"], STALE


def test_python_refuses_what_javascript_must_refuse():
    conversation = turnsight.load("turnsight-light").conversation()
    for item in REFUSED:
        with pytest.raises(InputError):
            conversation.push(item)


def test_the_javascript_package_has_the_current_tables():
    assert live.TABLES.read_text(encoding="utf-8") == live.tables(), STALE
