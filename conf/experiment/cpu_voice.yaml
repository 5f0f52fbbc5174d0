# @package _global_
# A voice from about an hour of speech, within half an hour on two cores. Needs the `phonemes` extra.
# On a slow machine it stops at the time limit, and the same command finishes it.
defaults:
  - override /model: conv_voice

model:
  network:
    sharpening: 0.3
    grain: 0.4

data:
  text:
    phonemes: true

trainer:
  max_time: 27m
