# @package _global_
# Matcha-TTS (Mehta and others, 2024) has 18 M parameters, and trains for 500,000 steps on a GPU.
#
# Departures from the paper: durations come from the aligner that the text-to-mel models share, with
# no blanks between symbols. The mean mel is trained with an L1 loss. The encoder has absolute
# positions. The decoder normalizes each frame separately, so that padding changes nothing, and it
# predicts only a correction to the velocity of a Gaussian around the mean mel.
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
    # This and temperature are the defaults at inference. An ONNX graph has this many steps.
    steps: 10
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
  monitor: val/flow # val/mel measures only the mean mel.
