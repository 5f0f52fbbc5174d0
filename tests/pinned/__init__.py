"""Files, outputs and losses recorded from earlier releases, and the tests that replay them."""
