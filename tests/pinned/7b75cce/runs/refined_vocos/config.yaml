run_dir: runs/refined_vocos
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
  val_check_interval: 2000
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
      kind: polynomial
      unit: step
      warmup_steps: 50
      gamma: null
      every: 1
      milestones: null
      length: 10000
      final: 0.02
      power: 1.0
    clip_norm: 5.0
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
      kind: constant
      unit: step
      warmup_steps: 0
      gamma: null
      every: 1
      milestones: null
      length: null
      final: 0.0
      power: 1.0
    clip_norm: null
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
    stft:
      resolutions:
      - - 256
        - 64
        - 256
      - - 512
        - 128
        - 512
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
    name: refined_vocos
    channels: 16
    hidden: 32
    layers: 1
    rounds: 2
    training_rounds: 1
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
    spectral_convergence: 2.0
    log_magnitude: 1.0
    adversarial: 0.05
    feature_matching: 0.1
  update_order: simultaneous
  generator_optimizer:
    name: AdamW
    lr: 0.003
    betas:
    - 0.8
    - 0.99
    weight_decay: 0.01
    fused: true
  discriminator_optimizer:
    name: AdamW
    lr: 0.001
    betas:
    - 0.8
    - 0.99
    weight_decay: 0.01
    fused: true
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
