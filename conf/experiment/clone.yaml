# @package _global_
# A voice like the corpus's speaker, from minutes of speech and one of Piper's published voices.
# Needs the `clone` extra. model=vits_adapt or model=vits_finetune chooses the way; see docs/vits.md.
defaults:
  - override /model: ${by_device:vits_finetune,vits_adapt}
