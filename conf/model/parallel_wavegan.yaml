# @package _global_
# Parallel WaveGAN (Yamamoto, Song and Kim, 2020) is a WaveNet of 1.3 M parameters that turns noise
# into speech. It learns from a multi-resolution STFT loss, and later also against a discriminator
# of 0.1 M. It is small, but slow on a CPU.
#
# Departures from the paper: the hop is 256 where the paper has 300, and the batch size, crops and
# clipping are those of ParallelWaveGAN's v1 recipe. A crop's mels are padded by repeating their end
# frames, as at inference, and not with their neighbors. The mels follow data.mel.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.parallel_wavegan.ParallelWaveGANGenerator
    upsample_factors: [4, 4, 4, 4]
    layers: 30
    cycles: 3
    kernel: 3
    channels: 64
    gate_channels: 128
    skip_channels: 64
    mel_context: 2
  discriminators:
    dilated:
      _target_: lt_tts.models.parallel_wavegan.DilatedDiscriminator
      weight: 1.0
      layers: 10
      channels: 64
  standardize_mels: true
  losses:
    stft:
      resolutions: [[1024, 120, 600], [2048, 240, 1200], [512, 50, 240]] # FFT, hop, window
  loss_weights:
    spectral_convergence: 1.0
    log_magnitude: 1.0
    adversarial: 4.0
  update_order: generator_first
  discriminator_start_step: 100000
  generator_optimizer:
    _target_: torch.optim.RAdam
    lr: 1.0e-4
    betas: [0.9, 0.999]
    eps: 1.0e-6
  discriminator_optimizer:
    _target_: torch.optim.RAdam
    lr: 5.0e-5
    betas: [0.9, 0.999]
    eps: 1.0e-6
  generator_update:
    schedule: &halving { kind: exponential, gamma: 0.5, every: 200000 }
    clip_norm: 10.0
  discriminator_update:
    schedule: *halving
    clip_norm: 1.0

data:
  batch_size: 6
  segment_length: 25600

trainer:
  max_steps: ${unless:${.max_epochs},400000}
