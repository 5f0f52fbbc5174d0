"""Neural audio codecs. This folder imports only public names, so it could be outside lt_tts."""

from lt_tts.models.codec.dac import DAC
from lt_tts.models.codec.spectral import SpectralCodec
from lt_tts.networks import register_task

__all__ = ["DAC", "SpectralCodec"]

register_task("codec", f"{__name__}.setup.set_up")
