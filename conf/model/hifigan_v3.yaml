# @package _global_
# HiFi-GAN V3 (Kong, Kim and Bae, 2020) has 1.5 M parameters in few layers, and is the fastest of
# the three.
#
# Departures from the paper: see hifigan.yaml.
defaults:
  - hifigan
  - _self_

model:
  generator:
    channels: 256
    upsample_factors: [8, 8, 4]
    kernels: [3, 5, 7]
    dilations: [[1, 2], [2, 6], [3, 12]]
    two_layer_blocks: false
