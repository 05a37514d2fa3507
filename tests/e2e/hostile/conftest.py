import pytest

pytest.register_assert_rewrite("e2e.hostile.comparison")


@pytest.fixture
def lab(installed, plain_memory):
    """The hosts load the installed library, which no sanitizer changes."""
    return installed
