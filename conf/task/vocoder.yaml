# @package _global_
# The settings that all vocoder recipes share. See docs/vocoders.md.
defaults:
  - /update@model.generator_update: default
  - /update@model.discriminator_update: default
  - _self_

model:
  task: vocoder
  losses: {} # Any of stft, mel, multi_scale_mel and subband_stft, each with its settings.
  scores: null # A list, such as [mel_l1,stoi]. null is all that are installed and need no download.
  wav2vec: # The settings of the metrics frechet_w2v and kernel_w2v.
    model: facebook/wav2vec2-base-960h # A Hub id or a folder.
    samples: 10000 # The maximum number of two-second clips.
    subset_size: 1000
    subsets: 100
  # The default for data.mel.standardize. A preset or init_from overrides it.
  standardize_mels: false
  adversarial: least_squares # Or hinge, clipped_hinge or non_saturating.
  relativistic: false
  discriminator_start_step: 0

data:
  mels_from: null # A voice. The vocoder then learns from the voice's mels of each recording.

checkpoint:
  monitor: val/mel_l1
