# @package _global_
# Piper's medium quality, which is VITS with a decoder of 1.7 M parameters in place of 14.3 M.
defaults:
  - vits_high
  - _self_

model:
  generator:
    channels: 256
    upsample_factors: [8, 8, 4]
    kernels: [3, 5, 7]
    dilations: [[1, 2], [2, 6], [3, 12]]
    two_layer_blocks: false
