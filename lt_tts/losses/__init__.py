"""Losses that need no discriminator, as one value per example. Internal."""
