# @package _global_
# The settings that all codec recipes share. See docs/codec.md.
defaults:
  - /update@model.generator_update: default
  - /update@model.discriminator_update: default
  - _self_

model:
  task: codec
  sample_rate: null # null is the corpus's rate, up to 24 kHz. data.mel or init_from overrides this.
  # The probability that a training example uses a random number of codebooks, and not all.
  quantizer_dropout: 0.5
  losses: {} # Any of stft, mel and multi_scale_mel, each with its settings.
  scores: null # A list, such as [mel_l1,stoi]. null is all that are installed and need no download.
  adversarial: least_squares # Or hinge, clipped_hinge or non_saturating.
  relativistic: false
  discriminator_start_step: 0

checkpoint:
  monitor: val/mel_l1
