"""Adapt a published VITS voice to a new speaker on a CPU."""
