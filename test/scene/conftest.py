import pytest

from sct_ros import Scene


@pytest.fixture(scope="package")
def loaded():
    return Scene.load()


@pytest.fixture
def scene(loaded):
    """The default scene, with no memory of another test's scans."""
    loaded.reset()
    return loaded
