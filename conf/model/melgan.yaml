# @package _global_
# MelGAN (Kumar and others, 2019) has a generator of 4.3 M parameters. It trains against a
# three-scale discriminator of 16.9 M, with only hinge and feature-matching losses. It needs
# hundreds of thousands of steps on a GPU.
#
# Departures from the paper: the generator is updated first, where the authors' code starts with the
# discriminator, and the mels follow data.mel. Feature matching has the paper's weight of 10 on the
# sum over all feature maps. The authors' code is equivalent to 2.67.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.melgan.MelGANGenerator
    channels: 512
    upsample_factors: [8, 8, 2, 2]
    dilations: [1, 3, 9]
    identity_shortcuts: false
  discriminators:
    multiscale:
      _target_: lt_tts.models.melgan.MelGANDiscriminator
      scales: 3
      channels: 16
      max_channels: 1024
      downsample_factors: [4, 4, 4, 4]
  adversarial: hinge
  loss_weights:
    adversarial: 1.0
    feature_matching: 10.0
    discriminator_real: 1.0
    discriminator_fake: 1.0
  update_order: generator_first
  generator_optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-4
    betas: [0.5, 0.9]
    weight_decay: 0.0
  discriminator_optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-4
    betas: [0.5, 0.9]
    weight_decay: 0.0

data:
  batch_size: 16
  segment_length: 8192

trainer:
  max_steps: ${unless:${.max_epochs},400000}
