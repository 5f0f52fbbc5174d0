"""Winograd convolution, or minimal filtering, on a CPU (Winograd, 1980; Lavin and Gray, 2016).

The signal is cut into overlapping tiles. Each tile and the kernel are evaluated as polynomials at
a few points, where convolution becomes multiplication, and the products are interpolated back.
This takes 2 to 5 times fewer multiplications, all of them inside matrix products.

`transforms` builds the matrices, `tiling` applies them to a signal, and `convolution` chooses
between this method and the direct one.
"""
