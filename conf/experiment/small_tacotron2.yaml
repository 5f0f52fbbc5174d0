# @package _global_
# A Tacotron 2 that is small enough to learn its alignment on two cores. It needs the `phonemes`
# extra. experiment=cpu_voice gives a better voice in less time.
defaults:
  - override /model: tacotron2

model:
  network:
    width: 128
    encoder_layers: 2
    prenet_width: 64
    decoder_width: 256
    attention_width: 64
    location_kernel: 15
    postnet_width: 96
    postnet_layers: 3
    reduction: 3
    dropout: 0.1
    decoder_dropout: 0.0
  align_by_step: 750
  optimizer: { lr: 3.0e-3, betas: [0.9, 0.98] }
  update:
    schedule: { warmup_steps: 50, default_length: 2950, final: 0.02 }

data:
  batch_size: 64
  batch_frames: 2400
  text:
    phonemes: true

trainer:
  max_steps: ${unless:${.max_epochs},3000}
  val_check_interval: ${unless:${.check_val_every_n_epoch},250}
