path: null # A corpus folder or list file, or several as [a,b]. null is the bundled demo corpus.
# How often each corpus is drawn from, such as [3,1]. null draws each utterance once an epoch.
weights: null
columns: null # What a list's columns hold, such as [id,speaker,text]. null detects them.
# Use folder names for the speakers that no list names. null does so only if there are several
# corpora.
speaker_folders: null
trim_db: null # Trim the ends that are this many decibels below the loudest part, such as 40.
loudness: null # Normalize each recording to this many LUFS, such as -23.
# A file whose first column names the test utterances, which are scored only at the end. null uses
# the corpus's own test/ folder.
test_ids: null
validation_ids: null # The same kind of file for validation. It replaces validation_size.
# A count or a share. null is one utterance in twenty, at least 1 and at most 100.
validation_size: null
max_left_out: 0.1 # The run is refused if a larger share of the corpus is unusable.
# Leave out the clips that have these faults, as in [noise,echo,clipping,music,speaker]. null
# measures nothing. See docs/quality.md.
leave_out_faults: null
validation_batch_size: ${oc.select:.batch_size,16}
max_evaluation_seconds: 20 # Scores and samples use only this much of a longer recording.
# For each device. null is 0 on a CPU, and 2 otherwise. With shards, it is up to 2 and up to 8, as
# the cores allow.
num_workers: null
cache_dir: null # null is $LT_TTS_CACHE, or else ~/.cache/lt_tts.

# A setting that is null comes from the preset or, with no preset, from the model in init_from.
# Without that, it follows HiFi-GAN's convention at the corpus's most common sample rate, up to
# 24 kHz. Below 12.8 kHz the FFT and the hop are then halved, unless n_fft, hop_length or win_length
# is set.
mel:
  preset: null # hifigan, bigvgan_22k, bigvgan_24k, vocos, parallel_wavegan, tensorflow_tts
  sample_rate: null
  n_fft: null
  hop_length: null
  win_length: null
  n_mels: null
  f_min: null
  f_max: null
  scale: null # slaney or htk
  equal_area: null
  log: null # ln or log10
  floor: null
  centered: null
  standardize: null
