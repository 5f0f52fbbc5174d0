"""Tests of the README and of the pages in docs/."""

import pytest

pytest.register_assert_rewrite("tests.docs.runner")
