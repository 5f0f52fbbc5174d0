"""Building a corpus of transcribed clips from recordings, and editing it. This is internal."""
