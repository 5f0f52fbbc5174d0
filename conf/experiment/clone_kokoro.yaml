# @package _global_
# Clones the corpus's speaker by fine-tuning Kokoro. It needs the `kokoro` extra. Raise
# trainer.max_time for a better voice. See docs/cloning.md.
defaults:
  - override /model: kokoro
  - override /callbacks: early_stopping

data:
  leave_out_faults: [noise, echo, clipping, music, speaker] # [] uses every clip.

callbacks:
  early_stopping:
    patience: 3

trainer:
  max_time: 20m
