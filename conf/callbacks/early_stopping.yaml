# Stops training when the monitored metric has not improved for `patience` validations.
early_stopping:
  _target_: lightning.pytorch.callbacks.EarlyStopping
  monitor: ${checkpoint.monitor}
  mode: ${checkpoint.mode} # null follows the metric's higher_is_better.
  patience: 10
  min_delta: 0.0
  check_on_train_epoch_end: false
