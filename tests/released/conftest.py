import pytest

from released.running import at_home, fill_home


@pytest.fixture(scope="session")
def released_home(tmp_path_factory):
    folder = tmp_path_factory.mktemp("home")
    fill_home(folder)
    return folder


@pytest.fixture(autouse=True)
def home(released_home):
    with at_home(released_home):
        yield released_home
