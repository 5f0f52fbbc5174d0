"""Generators: built with `n_mels`, they turn (batch, bins, frames) into (batch, samples)."""
