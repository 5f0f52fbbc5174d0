# @package _global_
# GAN-TTS (Binkowski and others, 2020) has a generator with noise-conditioned batch norm. It trains
# against ten random-window discriminators, with the hinge loss alone. The paper trains for 1 M
# steps of 1,024 clips.
#
# Departures from the paper: its input is mels and not linguistic features, at a hop of 256 and not
# 120, so its factors and windows are larger. The batch size is 32, and batch norm sees only one
# device's share of it. Audio is not mu-law encoded, and there is no orthogonal regularization. The
# weight average warms up, so that early samples do not come from untrained weights.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.gan_tts.GANTTSGenerator
    channels: [768, 768, 384, 384, 384, 192, 96]
    upsample_factors: [2, 2, 4, 4, 4] # For the last blocks. The paper's are [2, 2, 2, 3, 5].
    noise_channels: 128
  discriminators:
    windows:
      _target_: lt_tts.models.gan_tts.RandomWindowDiscriminator
      weight: 1.0
      # A window is twice this many frames. null is close to the paper's [1, 2, 4, 8, 15].
      folds: null
      channels: 64
      max_channels: 512
  standardize_mels: true
  adversarial: hinge
  loss_weights:
    adversarial: 1.0
  update_order: discriminator_first
  generator_optimizer:
    _target_: torch.optim.Adam
    lr: 5.0e-5
    betas: [0.0, 0.999]
  discriminator_optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-4
    betas: [0.0, 0.999]
  generator_update:
    average_decay: 0.9999
    average_warmup: true

data:
  batch_size: 32
  segment_length: 49152

trainer:
  max_steps: ${unless:${.max_epochs},1000000}
