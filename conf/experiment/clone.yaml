# @package _global_
# A voice like the corpus's speaker, from minutes of speech and one of Piper's published voices.
# Needs the `clone` extra. Add model=vits_finetune to train the whole voice; see docs/vits.md.
defaults:
  - override /model: vits_adapt
