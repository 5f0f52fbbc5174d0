# @package _global_
# Multi-band MelGAN (Yang and others, 2021) is a MelGAN of 2.5 M parameters that generates four
# sub-bands, which a fixed filter bank merges. It learns from STFT losses on the sub-bands and the
# full band, and later also against a discriminator of 4.4 M.
#
# Departures from the paper: the sizes, optimizers and schedule are those of ParallelWaveGAN's v2
# recipe, where the paper has 1.9 M parameters and a learning rate of 1e-4. The mels follow
# data.mel. That recipe averages over the 3 scales where lt_tts sums, which gives the weight of 1/3.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.melgan.MultiBandMelGANGenerator
    channels: 384
    upsample_factors: [8, 4, 2] # Their product, times the bands, must equal the hop.
    dilations: [1, 3, 9, 27]
    identity_shortcuts: false
    bands: 4
    pqmf_taps: 62
    pqmf_cutoff: null # null chooses the cutoff with the smallest reconstruction error.
    pqmf_beta: 9.0
  discriminators:
    multiscale:
      _target_: lt_tts.models.melgan.MelGANDiscriminator
      weight: 0.3333
      scales: 3
      channels: 16
      max_channels: 512
      downsample_factors: [4, 4, 4]
  standardize_mels: true
  losses:
    stft:
      resolutions: [[1024, 120, 600], [2048, 240, 1200], [512, 50, 240]] # FFT, hop, window
    subband_stft:
      resolutions: [[384, 30, 150], [683, 60, 300], [171, 10, 60]]
  loss_weights:
    spectral_convergence: 0.5
    log_magnitude: 0.5
    subband_convergence: 0.5
    subband_log_magnitude: 0.5
    adversarial: 2.5
  update_order: generator_first
  discriminator_start_step: 200000
  generator_optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-3
    betas: [0.9, 0.999]
    eps: 1.0e-7
    amsgrad: true
  discriminator_optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-3
    betas: [0.9, 0.999]
    eps: 1.0e-7
    amsgrad: true
  generator_update:
    schedule: &halving
      kind: piecewise
      milestones: [100000, 200000, 300000, 400000, 500000, 600000]
      gamma: 0.5
  discriminator_update:
    schedule: *halving

data:
  batch_size: 64
  segment_length: 16384

trainer:
  max_steps: ${unless:${.max_epochs},1000000}
