"""The task of speech recognizers: its data, its Lightning module and its spec."""
