# @package _global_
# A Vocos of 1.2 M parameters for CPUs. It starts from the spectrum that its mels imply, and ends
# with refinement rounds, which have no weights, that match the mels of its output to its input. It
# learns from spectral losses first. Two small discriminators train for nearly the last half of the
# time. This model is lt_tts's own, and follows no paper.
defaults:
  - /task/vocoder@_global_
  - _self_

model:
  generator:
    _target_: lt_tts.models.vocos.RefinedVocosGenerator
    channels: 192
    hidden: 576
    layers: 4
    rounds: 8
    training_rounds: 2
  discriminators:
    period:
      _target_: lt_tts.nn.discriminators.MultiPeriodDiscriminator
      weight: 1.0
      periods: [2, 3, 5]
      channels: [16, 32, 64, 64]
    resolution:
      _target_: lt_tts.nn.discriminators.MultiResolutionDiscriminator
      weight: 1.0
      resolutions: [[512, 256, 512]]
      channels: 8
  losses:
    stft:
      resolutions: [[256, 64, 256], [512, 128, 512], [1024, 256, 1024]] # FFT, hop, window
  loss_weights:
    spectral_convergence: 2.0
    log_magnitude: 1.0
    adversarial: 0.05
    feature_matching: 0.1
  update_order: simultaneous
  discriminator_start_step: 8000
  generator_optimizer:
    _target_: torch.optim.AdamW
    lr: 3.0e-3
    betas: [0.8, 0.99]
    weight_decay: 0.01
    fused: true
  discriminator_optimizer:
    _target_: torch.optim.AdamW
    lr: 1.0e-3
    betas: [0.8, 0.99]
    weight_decay: 0.01
    fused: true
  generator_update:
    schedule: { kind: polynomial, warmup_steps: 50, default_length: 10000, final: 0.02 }
    clip_norm: 5.0

data:
  batch_size: 8
  segment_length: 8192

trainer:
  max_steps: ${unless:${.max_epochs},10000}
  val_check_interval: ${unless:${.check_val_every_n_epoch},2000}
