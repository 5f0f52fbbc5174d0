# @package _global_
# HiFi-GAN V1 (Kong, Kim and Bae, 2020) has a generator of 13.9 M parameters. It trains against
# period (41.1 M) and scale (29.6 M) discriminators, with a mel loss and feature matching. The paper
# trains for 2.5 M steps.
#
# Departures from the paper: the learning rate decays every 810 steps, which is the paper's epoch on
# LJSpeech. Decaying at each epoch would soon bring it to zero on a small corpus. Recordings are not
# normalized to a peak of 0.95.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.hifigan.HiFiGANGenerator
    channels: 512
    upsample_factors: [8, 8, 2, 2]
    upsample_kernels: null # null is twice the factors.
    kernels: [3, 7, 11]
    dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
    two_layer_blocks: true
  discriminators:
    period:
      _target_: lt_tts.nn.discriminators.MultiPeriodDiscriminator
      weight: 1.0
      periods: [2, 3, 5, 7, 11]
      channels: [32, 128, 512, 1024, 1024]
    scale:
      _target_: lt_tts.models.hifigan.HiFiGANScaleDiscriminator
      weight: 1.0
      scales: 3
      channels: 128
  losses:
    mel: { full_band: true }
  loss_weights:
    mel: 45.0
    adversarial: 1.0
    feature_matching: 2.0
  update_order: discriminator_first
  generator_optimizer:
    _target_: torch.optim.AdamW
    lr: 2.0e-4
    betas: [0.8, 0.99]
    weight_decay: 0.01
  discriminator_optimizer:
    _target_: torch.optim.AdamW
    lr: 2.0e-4
    betas: [0.8, 0.99]
    weight_decay: 0.01
  generator_update:
    schedule: &decay { kind: exponential, gamma: 0.999, every: 810 }
  discriminator_update:
    schedule: *decay

data:
  batch_size: 16
  segment_length: 8192

trainer:
  max_steps: ${unless:${.max_epochs},2500000}
