import pytest

pytest.register_assert_rewrite("tests.driver", "tests.project")
