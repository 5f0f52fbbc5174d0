# @package _global_
# What every text-to-speech recipe shares. Recipes include it themselves; see docs/voices.md.
data:
  batch_size: 32 # with batch_frames, the most utterances in a batch
  batch_frames: null # the most mel frames in a batch, padding included
  max_seconds: 30 # longer utterances are left out
  text:
    language: null # an espeak-ng code; null is en-us if the transcripts look like English
    phonemes: null # true needs the `phonemes` extra; null is as init_from's model, or true for VITS alone
    as_written: null # the transcripts are phonemes already; null is true if most have IPA's stress mark
    lexicon: null # a file of word|respelling or word|/phonemes/; the voice keeps it

samples:
  texts: [] # sentences to read at each validation: 'samples.texts=["Hello, you.","Goodbye."]'
  speaker: null # who reads them; null is the first by name

scores: # of speech made from validation texts; they need the `metrics` extra and a download
  names: [] # any of wer, quality and likeness; null is all whose models can be had
  count: 16 # how many utterances
  whisper: null # each is a Hub id or a folder; see docs/evaluation.md for the defaults
  quality_model: null
  speaker_model: null
