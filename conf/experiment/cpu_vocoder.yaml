# @package _global_
# A vocoder from about an hour of speech, within half an hour on two cores. It pairs with cpu_voice.
# On a slow machine it stops at the time limit, and the same command finishes it.
defaults:
  - override /model: refined_vocos

trainer:
  max_time: 27m
