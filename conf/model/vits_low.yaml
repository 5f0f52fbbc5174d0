# @package _global_
# Piper's low quality, which is the medium network at 16,000 Hz.
defaults:
  - vits_medium
  - _self_

model:
  sample_rate: 16000
