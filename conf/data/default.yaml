path: null # a corpus folder or list file, or several as [a,b]; null is the embedded demo corpus
columns: null # what a list's columns hold, such as [id,speaker,text]; null works it out
speaker_folders: null # folders name the speakers that no list does; null is only for several corpora
trim_db: null # such as 40: cuts the ends that are this many decibels under the loudest part
loudness: null # such as -23: brings each recording to this many LUFS
test_ids: null # a file whose first column names utterances to score only at the end; null is the corpus's own test/
validation_ids: null # likewise for validation, in place of validation_size
validation_size: null # a count or a share; null is one in twenty, from 1 to 100 utterances
max_left_out: 0.1 # the run is refused if a larger share of the corpus is unusable
validation_batch_size: ${oc.select:.batch_size,16}
max_evaluation_seconds: 20 # scores and samples use this much of a longer recording
num_workers: null # per device; null is 0 on a CPU and 2 otherwise
cache_dir: null # $LT_TTS_CACHE, or ~/.cache/lt_tts

# A null comes from the preset; with no preset, from init_from's model; failing that, from
# HiFi-GAN's convention at the corpus's commonest rate, at most 24 kHz. Below 12.8 kHz its FFT and
# hop are halved, unless n_fft, hop_length or win_length is given.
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
