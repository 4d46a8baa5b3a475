"""`turnsight-light` gives its stored results. `stages.py` says how to write them again."""

import pytest

from reference.stages import read_reference, stages_of, write_fixtures
from released.comparing import differences

REFERENCE = read_reference()


@pytest.fixture(scope="module")
def fixtures(tmp_path_factory):
    return write_fixtures(tmp_path_factory.mktemp("fixtures"))


def test_every_fixture_has_reference_results(fixtures):
    assert set(fixtures) == set(REFERENCE)


@pytest.mark.parametrize("name", REFERENCE)
def test_every_stage_gives_its_reference_result(name, fixtures):
    found = stages_of(fixtures[name])
    for stage, stored in REFERENCE[name].items():  # in order, so that the earliest change is reported
        assert differences(stored, found[stage], stage) == []
