import pytest

pytest.register_assert_rewrite("docs.desk", "docs.pages")

from docs.desk import Desk  # noqa: E402


@pytest.fixture
def desk(installed) -> Desk:
    return Desk(installed)
