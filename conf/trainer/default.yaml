# The arguments of lightning.Trainer. Add others with +trainer.<name>=. A step is one optimizer
# update, however many batches are accumulated.
accelerator: auto
strategy: auto # Or ddp.
devices: 1
num_nodes: 1
precision: 32-true # Or bf16-mixed, or 16-mixed.
max_steps: -1
max_epochs: null
max_time: null # DD:HH:MM:SS, or such as 90s, 30m, 12h, 2d. It is counted from each start.
accumulate_grad_batches: 1
gradient_clip_val: null
gradient_clip_algorithm: norm
val_check_interval: ${unless:${.check_val_every_n_epoch},1000} # Steps, or a share of an epoch.
check_val_every_n_epoch: null
limit_val_batches: null # 0 turns validation off.
num_sanity_val_steps: 1 # With this, a validation that cannot work fails at once.
log_every_n_steps: ${unless:${.log_every_n_epochs},50}
log_every_n_epochs: null # Lightning does not have this one.
enable_progress_bar: true
deterministic: false
benchmark: null # cuDNN tries its algorithms on each new shape. null is true for vocoders only.
profiler: null # pytorch writes a trace to <run_dir>/profile. simple and advanced write tables.

# These are for debugging. See docs/training.md.
# true or a number: run that many steps and validation batches, in a temporary folder.
fast_dev_run: null
overfit_batches: null # Train on the same few batches in every epoch.
limit_train_batches: null
limit_test_batches: null
detect_anomaly: null
