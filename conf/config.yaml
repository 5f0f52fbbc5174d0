defaults:
  - _self_
  - trainer: default
  - model: melgan # also sets its batch size, its number of steps and the score to watch
  - data: default
  - logger: wandb
  - callbacks: none
  - experiment: null
  - debug: null
  - sweep: null
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

run_dir: null # runs/<experiment or model>-<corpus>; a sweep makes one folder per job inside it
resume: auto # continue run_dir from its newest sound checkpoint
ckpt_path: ${resume} # or continue from this checkpoint or run folder
init_from: null # start a new run from the weights of a checkpoint, a run folder or an export
init_strict: true # false loads the weights that fit and lists the rest
trust: false # let the voice in data.mels_from import its classes from outside lt_tts
seed: 0
validate_at_start: false # also score step 0, and print the scores before and after training
is_debug: false # set by debug=; such a run and an ordinary one never share a folder
compile: false
tf32: true # on a GPU, fp32 products round their inputs to 10 bits
log_time_parts: false # time/data_wait_seconds, time/generator_backward_seconds, ...

# Lightning's ModelCheckpoint, which here writes to <run_dir>/checkpoints and can also resume.
checkpoint:
  _target_: lt_tts.engine.Checkpoints
  monitor: val/loss # ranks checkpoints, and the jobs of a sweep
  mode: null # min or max; null follows the score's higher_is_better
  save_top_k: 1
  save_last: null # true or link adds last.ckpt
  every_n_train_steps: ${unless:${.every_n_epochs},1000}
  every_n_epochs: null
  train_time_interval: null # such as 30m
  # The subclass's own:
  keep_last: 2 # the newest that stay beside the best; -1 keeps all
  start_step: 0 # nothing earlier is saved, unless the run ends or is stopped there

samples:
  count: 3
  every_n_steps: null # with neither interval, at each validation
  every_n_epochs: null

# lt_tts makes the run folders, so Hydra is kept from making its own.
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
