run_dir: runs/speaker_id
resume: auto
init_from: null
init_strict: true
seed: 0
compile: false
tf32: true
log_time_parts: false
checkpoint:
  every_n_steps: 1000
  every_n_epochs: null
  start_step: 0
  keep_last: 2
  keep_best: 1
  monitor: val/loss
  mode: min
samples:
  count: 0
  every_n_steps: null
  every_n_epochs: null
trainer:
  accelerator: cpu
  strategy: auto
  devices: 1
  num_nodes: 1
  precision: 32-true
  max_steps: 2
  max_epochs: null
  max_time: null
  accumulate_grad_batches: 1
  gradient_clip_val: null
  gradient_clip_algorithm: norm
  val_check_interval: 250
  check_val_every_n_epoch: null
  limit_val_batches: null
  num_sanity_val_steps: 1
  log_every_n_steps: 1
  log_every_n_epochs: null
  enable_progress_bar: true
  deterministic: false
  benchmark: null
  profiler: null
model:
  update:
    schedule:
      kind: cosine
      unit: step
      warmup_steps: 5
      gamma: null
      every: 1
      milestones: null
      length: 1900
      final: 0.01
      power: 1.0
    clip_norm: 1.0
    clip_value: null
    skip_above_norm: null
    train_only: null
    no_weight_decay:
    - '*.bias'
    - norms
    unused_parameters: false
    full_precision: false
    average_decay: null
    average_warmup: false
    average_batches: 8
    max_redos: 16
    max_skips: 25
  task: classifier
  loss:
    name: CrossEntropyLoss
    label_smoothing: null
    weight: null
  metrics:
    accuracy:
      name: Accuracy
      average: micro
  score_every_n_steps: 50
  augment:
    frequency_masks: 1
    frequency_share: 0.15
    time_masks_per_second: 1.0
    time_mask_seconds: 0.15
    time_share: 0.15
    tempo: 0.1
    gain_db: 10
  network:
    name: x_vector
    width: 8
    kernel: 3
    dilations:
    - 1
    - 2
    pooled_width: 8
    dropout: 0.1
  optimizer:
    name: AdamW
    lr: 0.01
    weight_decay: 0.05
    fused: true
data:
  label: speaker
  crop_seconds: 3
  batch_size: 2
  batch_frames: null
  path: corpus
  columns: null
  speaker_folders: null
  trim_db: null
  loudness: null
  test_ids: null
  validation_size: 2
  max_left_out: 0.1
  validation_batch_size: 2
  max_evaluation_seconds: 20
  num_workers: null
  cache_dir: null
  mel:
    sample_rate: 8000
    n_fft: 512
    hop_length: 256
    win_length: 512
    n_mels: 16
    f_min: 0
    f_max: 4000
    scale: slaney
    equal_area: true
    log: ln
    floor: 1.0e-05
    centered: false
    standardize: false
logger:
  kind: none
callbacks: {}
