# @package _global_
# A codec of 1.7 M parameters for CPUs, at 16 kHz and 0.5 to 6 kbit/s. It has DAC's quantizer, but
# codes STFT magnitudes at the frame rate, and finds their phase with Griffin-Lim. It learns from
# the magnitudes first, and a small discriminator trains for the last steps. This model is lt_tts's
# own, and follows no paper.
defaults:
  - /task/codec@_global_
  - _self_

model:
  sample_rate: 16000
  generator:
    _target_: lt_tts.models.codec.SpectralCodec
    hop_length: 320
    channels: 192
    encoder_layers: 2
    decoder_layers: 4
    codebooks: 12
    codebook_size: 1024
    codebook_dim: 8
    rounds: 32
  discriminators:
    resolution:
      _target_: lt_tts.nn.discriminators.MultiResolutionDiscriminator
      weight: 1.0
      resolutions: [[512, 256, 512]]
      channels: 8
  loss_weights:
    spectrum: 8.0
    log_spectrum: 0.25
    log_bands: 1.0
    # With DAC's weights, these would outweigh the others and leave most entries unused.
    commitment: 0.025
    codebook: 0.1
    adversarial: 0.02
    feature_matching: 0.1
  update_order: simultaneous
  discriminator_start_step: 11500
  generator_optimizer:
    _target_: torch.optim.AdamW
    lr: 3.0e-3
    betas: [0.8, 0.99]
    weight_decay: 0.01
  discriminator_optimizer:
    _target_: torch.optim.AdamW
    lr: 1.0e-3
    betas: [0.8, 0.99]
    weight_decay: 0.01
  generator_update:
    schedule: { kind: polynomial, warmup_steps: 50, default_length: 12500, final: 0.02 }
    clip_norm: 5.0

data:
  batch_size: 8
  segment_length: 10240

trainer:
  max_steps: ${unless:${.max_epochs},12500}
  val_check_interval: ${unless:${.check_val_every_n_epoch},4000}
