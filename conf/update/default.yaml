# How one network is updated. A recipe includes this once for each network. See docs/engine.md.
schedule:
  kind: constant # Or exponential, piecewise, polynomial or cosine.
  unit: step # Or epoch.
  warmup_steps: 0
  gamma: null
  every: 1
  milestones: null
  length: null # The length of a polynomial or cosine schedule. null ends it where the run ends.
  default_length: null # The length if the run has neither max_steps nor max_epochs.
  final: 0.0
  power: 1.0
clip_norm: null # If this and clip_value are null, trainer.gradient_clip_val applies.
clip_value: null
skip_above_norm: null
train_only: null
no_weight_decay: null
lr_factors: null # Multiples of the learning rate by pattern, such as {encoder: 0.1}.
layer_decay: null # Each of `layers` learns this many times as fast as the one after it.
layers: null # Patterns from the input to the output, such as [embeddings, encoder.layers].
unused_parameters: false
full_precision: false
average_decay: null
average_warmup: false
average_batches: 8
max_redos: 16
max_skips: 25
