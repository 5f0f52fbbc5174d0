# @package _global_
# HiFi-GAN V2 (Kong, Kim and Bae, 2020) is V1 at a quarter of the width, with 0.93 M parameters.
#
# Departures from the paper: see hifigan.yaml.
defaults:
  - hifigan
  - _self_

model:
  generator:
    channels: 128
