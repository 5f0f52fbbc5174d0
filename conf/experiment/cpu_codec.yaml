# @package _global_
# Trains a codec on about an hour of speech, within half an hour on one core. On a slow machine it
# stops at the time limit, and running the same command again finishes it.
defaults:
  - override /model: spectral_codec

trainer:
  max_time: 30m
