# @package _global_
# Trains a voice on about an hour of speech, within half an hour on two cores. It needs the
# `phonemes` extra. On a slow machine it stops at the time limit, and running the same command again
# finishes it.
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
