"""Evaluating trained models on held-out recordings, for `lt-tts evaluate`.

`selection` chooses the utterances, `scorers` runs each kind of model on them, `report` combines the
results, and `page` writes them as HTML.
"""
