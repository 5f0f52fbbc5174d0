# @package _global_
# Vocos (Siuzdak, 2024) has 13.5 M parameters that run at the frame rate, followed by one inverse
# STFT, so it is fast and fits any hop. It trains against period and spectrogram discriminators for
# 1 M steps.
#
# Departures from the paper: the mels follow data.mel, and data.mel.preset=vocos gives the paper's.
# The spectrogram discriminator, its weight and the optimizers are those of the authors' release
# 0.1.0, which came after the paper. That code averages where lt_tts sums, which gives the weights
# 1/5 and 0.1/3. There is no gain augmentation.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.vocos.VocosGenerator
    channels: 512
    hidden: 1536
    layers: 8
  discriminators:
    period:
      _target_: lt_tts.nn.discriminators.MultiPeriodDiscriminator
      weight: 0.2
      periods: [2, 3, 5, 7, 11]
      channels: [32, 128, 512, 1024, 1024]
      match_first_layer: false
    bands:
      _target_: lt_tts.nn.discriminators.MultiBandDiscriminator
      weight: 0.03333
      fft_sizes: [2048, 1024, 512]
      channels: 32
  losses:
    mel: { full_band: true }
  adversarial: clipped_hinge
  loss_weights:
    mel: 45.0
    adversarial: 1.0
    feature_matching: 1.0
  update_order: discriminator_first
  generator_optimizer:
    _target_: torch.optim.AdamW
    lr: 5.0e-4
    betas: [0.8, 0.9]
    weight_decay: 0.01
  discriminator_optimizer:
    _target_: torch.optim.AdamW
    lr: 5.0e-4
    betas: [0.8, 0.9]
    weight_decay: 0.01
  generator_update:
    schedule: &decay { kind: cosine, default_length: 1000000 }
  discriminator_update:
    schedule: *decay

data:
  batch_size: 16
  segment_length: 16384

trainer:
  max_steps: ${unless:${.max_epochs},1000000}
