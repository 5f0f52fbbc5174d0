"""Voices behind OpenAI's speech route and the Wyoming protocol. Internal."""
