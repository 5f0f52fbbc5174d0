"""Adapt a published VITS voice to a new speaker on a CPU.

Adaptation has two stages. `calibration` measures the speaker, and sets the voice's pitch, speaking
rate and formants to match. `task` then trains a timbre filter while the rest of the voice is
frozen. Both compare recordings with the voice's rendering of the same text, as `pairs` provides.
"""
