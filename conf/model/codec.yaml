# @package _global_
# The Descript Audio Codec, DAC (Kumar et al., 2023), with the sizes and the training settings of
# the authors' 16 kHz model: 74 M parameters, and 12 codebooks of 1,024 entries for each frame of
# 320 samples. At 16 kHz that is 0.5 to 6 kbit/s.
#
# Departures from the authors' code: the sample rate follows the corpus, up to 24 kHz, unless
# model.sample_rate is set. The decoder returns whole frames, where theirs is 8 samples short.
# Each example draws its own quantizer dropout, where they apply it to half of each batch. Loudness
# is not normalized and phases are not rotated. Feature matching includes the scores and omits the
# first layer of each band, and only the spectrogram discriminator normalizes its input.
defaults:
  - /task/codec@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.codec.DAC
    encoder_channels: 64
    decoder_channels: 1536
    strides: [2, 4, 5, 8]
    codebooks: 12
    codebook_size: 1024
    codebook_dim: 8
  discriminators:
    period:
      _target_: lt_tts.nn.discriminators.MultiPeriodDiscriminator
      weight: 1.0
      periods: [2, 3, 5, 7, 11]
      channels: [32, 128, 512, 1024, 1024]
    bands:
      _target_: lt_tts.nn.discriminators.MultiBandDiscriminator
      weight: 1.0
      fft_sizes: [2048, 1024, 512]
      channels: 32
  losses:
    multi_scale_mel:
      # The window and the number of mel bins.
      scales: [[32, 5], [64, 10], [128, 20], [256, 40], [512, 80], [1024, 160], [2048, 320]]
  loss_weights:
    multi_scale_mel: 15.0
    commitment: 0.25
    codebook: 1.0
    adversarial: 1.0
    feature_matching: 2.0
  update_order: discriminator_first
  generator_optimizer: &optimizer
    _target_: torch.optim.AdamW
    lr: 1.0e-4
    betas: [0.8, 0.99]
    weight_decay: 0.01
  discriminator_optimizer: *optimizer
  generator_update:
    schedule: &decay { kind: exponential, gamma: 0.999996 }
    clip_norm: 1000.0
  discriminator_update:
    schedule: *decay
    clip_norm: 10.0

data:
  batch_size: 18 # For each device. Four devices, or four accumulated batches, give the authors' 72.
  segment_length: 6080

trainer:
  max_steps: ${unless:${.max_epochs},400000}
