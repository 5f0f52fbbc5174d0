run_dir: runs/tacotron2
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
  monitor: val/mel
  mode: min
samples:
  count: 0
  every_n_steps: null
  every_n_epochs: null
  texts: []
  speaker: null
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
      length: 99800
      final: 0.01
      power: 1.0
    clip_norm: 1.0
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
  task: voice
  network:
    name: tacotron2
    width: 8
    encoder_layers: 1
    prenet_width: 8
    decoder_width: 8
    attention_width: 8
    location_filters: 2
    location_kernel: 3
    postnet_width: 8
    postnet_layers: 2
    reduction: 2
    dropout: 0.5
    prenet_dropout: 0.5
    decoder_dropout: 0.1
    guide_width: 0.2
    max_seconds_per_symbol: 0.2
  align_by_step: 5000
  loss_weights:
    mel: 1.0
    decoder_mel: 1.0
    stop: 1.0
    guided_attention: 0.1
    aligned_attention: 0.1
    aligner: 0.1
  optimizer:
    name: Adam
    lr: 0.01
    betas:
    - 0.9
    - 0.999
    eps: 1.0e-06
    weight_decay: 1.0e-06
data:
  batch_size: 2
  batch_frames: null
  max_seconds: 30
  durations: null
  text:
    language: null
    phonemes: null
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
