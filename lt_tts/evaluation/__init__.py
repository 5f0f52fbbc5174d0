"""Evaluating trained models on held-out recordings, for `lt-tts evaluate`.

`selection` chooses the utterances, and `bases` finds the voices that others started from.
`scorers`, `voice_scorer` and `codec_scorer` run each kind of model, `report` combines the results,
`findings` puts them in words, and `page` writes them as HTML.
"""
