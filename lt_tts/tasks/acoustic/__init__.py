"""The task of text-to-mel networks: its data, its Lightning module and its spec."""
