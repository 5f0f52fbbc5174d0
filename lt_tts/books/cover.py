"""Converting a book's cover to a picture that every player shows."""

import io
import logging
import warnings

from PIL import Image

_MAX_SIDE = 1400
_MAX_BYTES = 500_000  # Every chapter's file has a copy.

log = logging.getLogger(__name__)


def convert_cover(content: bytes) -> bytes | None:
    """Return a cover as a JPEG or PNG of a usual size, or None with a warning if it is unusable."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("error", Image.DecompressionBombWarning)
            image = Image.open(io.BytesIO(content), formats=("JPEG", "PNG", "GIF", "WEBP"))
        is_usual = image.format in ("JPEG", "PNG") and image.mode in ("RGB", "L")
        if is_usual and max(image.size) <= _MAX_SIDE and len(content) <= _MAX_BYTES:
            image.load()  # This fails if the file is damaged.
            return content
        image.thumbnail((_MAX_SIDE, _MAX_SIDE))
        page = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    except (OSError, ValueError, Image.DecompressionBombError, Image.DecompressionBombWarning):
        log.warning(
            "The cover is left out, because it is damaged, too large, or not a JPEG, PNG, GIF or "
            "WebP picture."
        )
        return None
    converted = io.BytesIO()
    page.convert("RGB").save(converted, "JPEG", quality=90)
    return converted.getvalue()
