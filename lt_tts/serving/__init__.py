"""Serve voices over OpenAI's speech API and the Wyoming protocol. This package is internal."""
