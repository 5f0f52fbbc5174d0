# @package _global_
# A streaming RNN-Transducer over characters (He and others, 2019). It has unidirectional LSTMs with
# a time reduction, a prediction network and a joint network. It needs a GPU and tens of hours of
# speech. experiment=cpu_recognizer is a small version.
#
# Departures from the paper: it is a fifth of the size, its LSTMs have residual connections in place
# of projections, and a CTC loss on the encoder helps early training.
defaults:
  - /task/recognizer@_global_
  - _self_

model:
  network:
    _target_: lt_tts.models.rnnt.Transducer
    width: 640
    stacked_frames: 2 # This many mel frames make one input.
    lower_layers: 2
    reduction: 2 # The time reduction between the lower and the upper layers.
    upper_layers: 4
    predictor_width: 320
    predictor_layers: 1
    joint_width: 320
    tail_frames: 24
    ctc: true
    dropout: 0.1
    predictor_dropout: 0.2
  loss_weights: { transducer: 1.0, ctc: 0.3 }
  optimizer:
    _target_: torch.optim.AdamW
    lr: 1.0e-3
    betas: [0.9, 0.98]
    weight_decay: 0.01
    fused: true
  update:
    schedule: { kind: cosine, warmup_steps: 2000, default_length: 198000, final: 0.02 }
    clip_norm: 1.0
    no_weight_decay: ["*bias*", "*norm*"]

data:
  batch_frames: 16000

trainer:
  max_steps: ${unless:${.max_epochs},200000}
