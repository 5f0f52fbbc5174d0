# @package _global_
# FastSpeech 2's aligner and predictors around ConvNeXt blocks, with a decoder that draws harmonics
# from the pitch. It is small enough for a CPU. experiment=cpu_voice trains it on phonemes.
defaults:
  - /task/voice@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.conv_voice.ConvVoice
    width: 128
    hidden: 384
    encoder_layers: 3
    decoder_layers: 4
    encoder_kernel: 5
    decoder_kernel: 7
    predictor_width: 64
    dropout: 0.3
    decoder_dropout: 0.1
    sharpening: 0.0 # This and grain apply only at inference.
    grain: 0.0
  loss_weights: { mel: 1.0, duration: 0.1, pitch: 0.1, energy: 0.1, contour: 0.1, aligner: 0.1 }
  optimizer:
    _target_: torch.optim.AdamW
    lr: 5.0e-3
    betas: [0.9, 0.98]
    weight_decay: 0.1
    fused: true
  update:
    schedule: { kind: polynomial, warmup_steps: 100, default_length: 5900, final: 0.01 }
    clip_norm: 1.0
    no_weight_decay: [aligner, "*.bias", "*norm*"]

data:
  # With a limit in frames, a step costs the same at any sample rate and utterance length.
  batch_size: 64
  batch_frames: 2000

trainer:
  max_steps: ${unless:${.max_epochs},6000}
