# The root config of `lt-tts train`. See docs/training.md.
defaults:
  - _self_
  - trainer: default
  - model: melgan # A model also sets its batch size, its number of steps and the metric to monitor.
  - data: default
  - logger: wandb
  - callbacks: none
  - experiment: null
  - debug: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# The default is runs/<experiment or model>-<corpus>. A sweep puts each job in a folder inside it.
run_dir: null
resume: auto # auto continues run_dir from its newest undamaged checkpoint.
ckpt_path: ${resume} # A checkpoint or a run folder to continue from instead.
# If the corpus or a fixed setting has changed, so that run_dir cannot be continued, true trains a
# new run. It replaces the old one once it has finished.
retrain: false
init_from: null # A checkpoint, a run folder or an export whose weights start a new run.
init_strict: true # false loads the weights that fit, and lists the rest.
trust: false # Allow the voice in data.mels_from to import classes from outside lt_tts.
seed: 0
validate_at_start: false # Also validate at step 0, and print the scores before and after training.
is_debug: false # debug= sets this. A debug run never shares a folder with an ordinary one.
compile: false # Compile the networks with torch.compile.
tf32: true # On a GPU, fp32 matrix products round their inputs to 10 bits of mantissa.
log_time_parts: false # Log the time of each part of a step, such as time/data_wait_seconds.

# A subclass of Lightning's ModelCheckpoint. It writes to <run_dir>/checkpoints, and runs resume
# from its files.
checkpoint:
  _target_: lt_tts.engine.Checkpoints
  monitor: val/loss # This metric ranks the checkpoints, and the jobs of a sweep.
  mode: null # min or max. null follows the metric's higher_is_better.
  save_top_k: 1
  save_last: null # true or link adds last.ckpt.
  every_n_train_steps: ${unless:${.every_n_epochs},1000}
  every_n_epochs: null
  train_time_interval: null # A duration, such as 30m.
  # ModelCheckpoint does not have these two:
  keep_last: 2 # How many of the newest checkpoints are kept beside the best. -1 keeps all.
  start_step: 0 # Nothing is saved before this step, unless the run ends or is stopped.

# Audio and pictures that are made during training.
samples:
  count: 3
  every_n_steps: null # If both intervals are null, samples are made at each validation.
  every_n_epochs: null

# lt_tts creates the run folders, so these settings stop Hydra from creating its own.
hydra:
  output_subdir: null
  run:
    dir: .
  sweep:
    dir: ${sweep_dir:${hydra.launcher._target_}}
    subdir: .
  job:
    chdir: false
  help:
    app_name: lt-tts train
