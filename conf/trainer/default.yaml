# Arguments of lightning.Trainer; add others with +trainer.<name>=.
# A step is one update, whatever the accumulation.
accelerator: auto
strategy: auto # or ddp
devices: 1
num_nodes: 1
precision: 32-true # or bf16-mixed, 16-mixed
max_steps: -1
max_epochs: null
max_time: null # DD:HH:MM:SS, or 90s, 30m, 12h, 2d; counted from each start
accumulate_grad_batches: 1
gradient_clip_val: null
gradient_clip_algorithm: norm
val_check_interval: ${unless:${.check_val_every_n_epoch},1000} # steps, or a share of an epoch
check_val_every_n_epoch: null
limit_val_batches: null # 0 turns validation off
num_sanity_val_steps: 1 # so that a validation that cannot work fails at once
log_every_n_steps: ${unless:${.log_every_n_epochs},50}
log_every_n_epochs: null # lt_tts's own
enable_progress_bar: true
deterministic: false
benchmark: null # cuDNN tries its algorithms on each new shape; null is for vocoders alone
profiler: null # pytorch writes a trace to <run_dir>/profile; simple and advanced write tables

# For debugging; see docs/training.md.
fast_dev_run: null # true or a number: that many steps and validation batches, in a temporary folder
overfit_batches: null # train on the same few batches in every epoch
limit_train_batches: null
limit_test_batches: null
detect_anomaly: null
