# @package _global_
# Fine-tunes a pretrained Whisper (Radford and others, 2022) with LoRA (Hu and others, 2021). It
# needs the `finetune` extra. See docs/fine_tuning.md.
defaults:
  - /update@model.update: default
  - _self_

model:
  task: whisper
  network:
    _target_: lt_tts.models.whisper.WhisperNetwork
    base: openai/whisper-small # A Hub id or a folder.
    revision: null # A branch, tag or commit. Checkpoints store the commit.
    lora: # null trains all weights.
      r: 16
      lora_alpha: 32
      lora_dropout: 0.0
      target_modules: [q_proj, k_proj, v_proj, out_proj, fc1, fc2]
    gradient_checkpointing: false
  beam: 1 # The beam width for the error rates and the samples. 1 is greedy decoding.
  join_share: 0.5 # The share of the training examples that join several clips, for long audio.
  timestamp_share: 0.2 # The share of the training examples that have timestamps.
  optimizer:
    _target_: torch.optim.AdamW
    lr: null # null is 5e-4 with LoRA, and 1e-5 without.
    betas: [0.9, 0.98]
    weight_decay: 0.0
  update:
    schedule: { kind: cosine, warmup_steps: 50, default_length: 950 }
    clip_norm: 1.0

data:
  batch_size: 8
  max_seconds: 30 # Longer utterances are left out.
  text:
    # One code, or one for each corpus. null is what the corpus states, or en for English text.
    language: null

validate_at_start: true # This gives the base's scores.

trainer:
  max_steps: ${unless:${.max_epochs},1000}
  val_check_interval: ${unless:${.check_val_every_n_epoch},100}
  log_every_n_steps: ${unless:${.log_every_n_epochs},10}

samples:
  count: 8

checkpoint:
  monitor: val/wer # Or val/cer, for a language that is written without spaces.
  every_n_train_steps: ${unless:${.every_n_epochs},100}
