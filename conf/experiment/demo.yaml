# @package _global_
# A shrunk MelGAN, for trying a GAN's settings in minutes on two cores. Expect buzzy speech.
# Identity shortcuts, standardized mels and a mel loss each speed up so short a run.
defaults:
  - override /model: melgan_stft

model:
  generator:
    channels: 128
    identity_shortcuts: true
  losses:
    mel: {}
  loss_weights:
    mel: 1.0
  discriminators:
    multiscale: { channels: 8, max_channels: 64, downsample_factors: [4, 4, 4] }
  discriminator_start_step: 600
  generator_optimizer: { lr: 2.0e-3, betas: [0.8, 0.99] }
  generator_update:
    clip_norm: 10.0

data:
  batch_size: 8
  segment_length: 4096
  mel:
    standardize: true

trainer:
  max_steps: ${unless:${.max_epochs},700}
  val_check_interval: ${unless:${.check_val_every_n_epoch},100}

checkpoint:
  every_n_train_steps: ${unless:${.every_n_epochs},100}
