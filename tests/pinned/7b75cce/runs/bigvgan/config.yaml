run_dir: runs/bigvgan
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
  monitor: val/mel_l1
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
  val_check_interval: 1000
  check_val_every_n_epoch: null
  limit_val_batches: null
  num_sanity_val_steps: 0
  log_every_n_steps: 1
  log_every_n_epochs: null
  enable_progress_bar: true
  deterministic: false
  benchmark: null
  profiler: null
model:
  generator_update:
    schedule:
      kind: exponential
      unit: step
      warmup_steps: 0
      gamma: 0.9999996
      every: 1
      milestones: null
      length: null
      final: 0.0
      power: 1.0
    clip_norm: 1000.0
    clip_value: null
    skip_above_norm: null
    train_only: null
    no_weight_decay: null
    unused_parameters: false
    full_precision: false
    average_decay: null
    average_warmup: false
    average_batches: 8
    max_redos: 16
    max_skips: 25
  discriminator_update:
    schedule:
      kind: exponential
      unit: step
      warmup_steps: 0
      gamma: 0.9999996
      every: 1
      milestones: null
      length: null
      final: 0.0
      power: 1.0
    clip_norm: 1000.0
    clip_value: null
    skip_above_norm: null
    train_only: null
    no_weight_decay: null
    unused_parameters: false
    full_precision: false
    average_decay: null
    average_warmup: false
    average_batches: 8
    max_redos: 16
    max_skips: 25
  task: vocoder
  losses:
    mel:
      full_band: true
  scores:
  - mel_l1
  wav2vec:
    model: facebook/wav2vec2-base-960h
    samples: 10000
    subset_size: 1000
    subsets: 100
  standardize_mels: false
  adversarial: least_squares
  relativistic: false
  discriminator_start_step: 0
  generator:
    name: bigvgan
    channels: 16
    upsample_factors:
    - 8
    - 8
    - 4
    upsample_kernels: null
    kernels:
    - 3
    dilations:
    - - 3
    two_layer_blocks: true
    snake_beta: true
    snake_log_scale: true
    output_bias: true
    output_tanh: true
  discriminators:
    period:
      name: multi_period
      weight: 1.0
      periods:
      - 2
      - 3
      channels:
      - 4
      - 8
    resolution:
      name: multi_resolution
      weight: 1.0
      resolutions:
      - - 128
        - 128
        - 128
      channels: 2
  loss_weights:
    mel: 45.0
    adversarial: 1.0
    feature_matching: 2.0
  update_order: discriminator_first
  generator_optimizer:
    name: AdamW
    lr: 0.0001
    betas:
    - 0.8
    - 0.99
    weight_decay: 0.01
  discriminator_optimizer:
    name: AdamW
    lr: 0.0001
    betas:
    - 0.8
    - 0.99
    weight_decay: 0.01
data:
  mels_from: null
  batch_size: 2
  segment_length: 2048
  path: corpus
  columns: null
  speaker_folders: null
  trim_db: null
  loudness: null
  test_ids: null
  validation_size: 2
  max_left_out: 0.1
  validation_batch_size: 2
  max_evaluation_seconds: 0.5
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
