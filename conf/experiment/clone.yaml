# @package _global_
# Clones the corpus's speaker from minutes of speech, starting from one of Piper's published voices.
# It needs the `clone` extra. Add model=vits_finetune to train the whole voice. See docs/vits.md.
defaults:
  - override /model: vits_adapt

data:
  leave_out_faults: [noise, echo, clipping, music, speaker] # [] uses every clip.
