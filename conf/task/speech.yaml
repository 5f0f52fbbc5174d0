# @package _global_
# The settings that all text-to-speech recipes share. See docs/voices.md.
data:
  batch_size: 32 # With batch_frames, this is the maximum number of utterances in a batch.
  batch_frames: null # The maximum number of mel frames in a batch, including padding.
  max_seconds: 30 # Longer utterances are left out.
  text:
    # An espeak-ng code, or one for each corpus, as in [en-us,de]. null is each utterance's
    # `language` or `locale` column, or else en-us if the transcripts look like English.
    language: null
    # true needs the `phonemes` extra. null follows the model in init_from; without one it is true
    # for VITS and false for the others.
    phonemes: null
    # Whether the transcripts are already phonemes. null is true if most of them have IPA's stress
    # mark.
    as_written: null
    lexicon: null # A file of word|respelling or word|/phonemes/ lines. The voice stores it.

samples:
  texts: [] # Sentences to speak at each validation: 'samples.texts=["Hello, you.","Goodbye."]'
  speaker: null # Who speaks them. null is the first speaker in alphabetical order.

# Metrics of the speech that is made from validation texts. See docs/evaluation.md.
scores:
  # Any of identity, intonation and pace, which are quick and need no download, and of wer, quality
  # and likeness, which need the `metrics` extra and download a model each. null is the first three,
  # wer and quality if their models can be loaded, and likeness if speaker_model is set.
  names: []
  count: 16 # How many utterances are scored.
  whisper: null # Each of these three is a Hub id or a folder. docs/evaluation.md has the defaults.
  quality_model: null
  speaker_model: null
