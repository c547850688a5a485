import pytest

from tests.imports import Imported


@pytest.fixture
def imported(tmp_path):
    return Imported(tmp_path)
