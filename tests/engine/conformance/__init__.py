"""Tests that the engine's modules behave like a plain LightningModule."""

import pytest

pytest.register_assert_rewrite("tests.engine.conformance.problem")
