"""Fine-tune Kokoro on one speaker.

Kokoro's decoder takes aligned phonemes, pitch and energy. `analysis` measures the last two in each
recording, and `alignment` finds the durations. `task` then trains the prosody predictor on those
three, and the decoder on the recording's spectrum.
"""
