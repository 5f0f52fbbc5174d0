# @package _global_
# BigVGAN-base (Lee and others, 2023) is HiFi-GAN V1 with anti-aliased periodic activations. It has
# 14.0 M parameters, and trains against period and spectrogram discriminators. The paper trains for
# 1 M steps.
#
# Departures from the paper: the mels follow data.mel, and data.mel.preset=bigvgan_24k gives the
# paper's. The learning rate decays at each step, as in the authors' later code. Recordings are not
# peak-normalized.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.bigvgan.BigVGANGenerator
    channels: 512
    upsample_factors: [8, 8, 2, 2]
    upsample_kernels: null # null is twice the factors.
    kernels: [3, 7, 11]
    dilations: [[1, 3, 5], [1, 3, 5], [1, 3, 5]]
    two_layer_blocks: true
    snake_beta: true
    snake_log_scale: true
    output_bias: true
    output_tanh: true
  discriminators:
    period:
      _target_: lt_tts.nn.discriminators.MultiPeriodDiscriminator
      weight: 1.0
      periods: [2, 3, 5, 7, 11]
      channels: [32, 128, 512, 1024, 1024]
    resolution:
      _target_: lt_tts.nn.discriminators.MultiResolutionDiscriminator
      weight: 1.0
      resolutions: [[1024, 120, 600], [2048, 240, 1200], [512, 50, 240]] # FFT, hop, window
      channels: 32
  losses:
    mel: { full_band: true }
  loss_weights:
    mel: 45.0
    adversarial: 1.0
    feature_matching: 2.0
  update_order: discriminator_first
  generator_optimizer:
    _target_: torch.optim.AdamW
    lr: 1.0e-4
    betas: [0.8, 0.99]
    weight_decay: 0.01
  discriminator_optimizer:
    _target_: torch.optim.AdamW
    lr: 1.0e-4
    betas: [0.8, 0.99]
    weight_decay: 0.01
  generator_update: &update
    schedule: { kind: exponential, gamma: 0.9999996 }
    clip_norm: 1000.0
  discriminator_update: *update

data:
  batch_size: 32
  segment_length: 8192

trainer:
  max_steps: ${unless:${.max_epochs},1000000}
