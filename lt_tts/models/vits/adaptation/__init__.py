"""Adapt a published VITS voice to a new speaker on a CPU.

Adaptation has two stages. `calibration` measures the speaker, and sets the voice's pitch and
formants to match. It also fits their rhythm and intonation, with `alignment` and `prosody_fitting`.
`task` then trains a timbre filter while the rest of the voice is frozen. Both stages compare
recordings with the voice's rendering of the same text, as `pairs` provides.
"""
