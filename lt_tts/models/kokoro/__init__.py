"""Kokoro, with its published voices and export to kokoro-onnx."""
