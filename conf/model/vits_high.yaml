# @package _global_
# Piper's high quality, which is the paper's VITS at 22,050 Hz.
defaults:
  - vits
  - _self_

model:
  sample_rate: 22050
  generator:
    speaker_width: 512
