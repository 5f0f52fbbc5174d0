# @package _global_
# Matcha-TTS (Mehta and others, 2024): 18 M parameters, and 500,000 steps on a GPU.
#
# Departures: durations come from the aligner that all these voices share, with no blanks between
# symbols, and the average mel is learned by its absolute error. The encoder has absolute positions.
# The decoder normalises each frame, so that padding changes nothing, and it learns only what the
# velocity of a Gaussian round the average mel lacks.
defaults:
  - /task/voice@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.matcha.Matcha
    width: 192
    hidden: 768
    heads: 2
    encoder_layers: 6
    predictor_width: 256
    decoder_width: 256
    middle_levels: 2
    head_width: 64
    dropout: 0.1
    decoder_dropout: 0.05
    steps: 10 # the defaults when speaking; an ONNX graph has this many steps
    temperature: 0.667
  loss_weights: { flow: 1.0, mel: 0.5, duration: 1.0, aligner: 0.1 }
  optimizer:
    _target_: torch.optim.Adam
    lr: 1.0e-4
  update:
    clip_norm: 5.0

data:
  batch_size: 32

trainer:
  max_steps: ${unless:${.max_epochs},500000}

checkpoint:
  monitor: val/flow # val/mel is of the average mel alone
