"""A trained VITS made to sound like another speaker, in minutes on a CPU. See docs/vits.md."""
