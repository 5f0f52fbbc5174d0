# @package _global_
# Trains a vocoder on about an hour of speech, within half an hour on two cores. It pairs with
# cpu_voice. On a slow machine it stops at the time limit, and running the same command again
# finishes it.
defaults:
  - override /model: refined_vocos

trainer:
  max_time: 27m
