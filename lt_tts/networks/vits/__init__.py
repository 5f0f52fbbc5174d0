"""VITS (Kim, Kong and Son, 2021). Layers take (batch, time, width), and a mask of ones and zeros
of shape (batch, time, 1)."""
