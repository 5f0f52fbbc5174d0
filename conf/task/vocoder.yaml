# @package _global_
# What every vocoder's recipe starts from.
defaults:
  - /update@model.generator_update: default
  - /update@model.discriminator_update: default
  - _self_

model:
  task: vocoder
  losses: {} # any of stft, mel and subband_stft, each with its settings
  scores: null # a list, such as [mel_l1,stoi]; null is all that are installed and need no download
  wav2vec: # for the scores frechet_w2v and kernel_w2v
    model: facebook/wav2vec2-base-960h # a Hub id or a folder
    samples: 10000 # the most clips of two seconds
    subset_size: 1000
    subsets: 100
  standardize_mels: false # unless data.mel or init_from says otherwise
  adversarial: least_squares # or hinge, clipped_hinge, non_saturating
  relativistic: false
  discriminator_start_step: 0

data:
  mels_from: null # a voice, whose own mels of each recording the vocoder then learns from

checkpoint:
  monitor: val/mel_l1
