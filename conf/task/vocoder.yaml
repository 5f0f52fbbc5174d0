# @package _global_
# What every vocoder's recipe starts from.
defaults:
  - /update@model.generator_update: default
  - /update@model.discriminator_update: default
  - _self_

model:
  task: vocoder
  losses: {} # any of stft, mel and subband_stft, each with its settings
  scores: null # a list, such as [mel_l1,stoi]; null is all that are installed
  standardize_mels: false # unless data.mel or init_from says otherwise
  adversarial: least_squares # or hinge, clipped_hinge, non_saturating
  relativistic: false
  discriminator_start_step: 0

data:
  mels_from: null # a voice, whose own mels of each recording the vocoder then learns from

checkpoint:
  monitor: val/mel_l1
