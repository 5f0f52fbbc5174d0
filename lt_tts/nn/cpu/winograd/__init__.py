"""Convolution on a CPU by minimal filtering (Winograd, 1980; Lavin and Gray, 2016). Internal.

A tile of the signal and the kernel are each evaluated at a few points, where convolving is
multiplying. That takes 2 to 5 times fewer products, and all of them are in matrix products.
"""
