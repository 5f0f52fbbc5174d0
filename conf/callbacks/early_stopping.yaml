# Stops once the score that ranks checkpoints has not improved for `patience` validations.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: ${checkpoint.monitor}
  mode: ${checkpoint.mode} # null follows the score
  patience: 10
  min_delta: 0.0
  check_on_train_epoch_end: false
