# @package _global_
# HiFi-GAN V2 (Kong, Kim and Bae, 2020): V1 at a quarter of the width, 0.93 M parameters.
#
# Departures: those of hifigan.yaml.
defaults:
  - hifigan
  - _self_

model:
  generator:
    channels: 128
