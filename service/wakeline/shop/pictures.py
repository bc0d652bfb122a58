"""Bytes in, bytes out."""

import asyncio
from io import BytesIO

from PIL import Image, ImageOps

from wakeline import Refusal, Upload, operation

_SIZE = (256, 256)
_MAX_PIXELS = 50_000_000


@operation(stream="source", errors=["NOT_A_PICTURE", "TOO_MANY_PIXELS"])
async def thumbnail(source: Upload) -> bytes:
    """The picture, upright and at most 256 pixels each way."""
    picture = b"".join([chunk async for chunk in source.stream])
    return await asyncio.to_thread(_shrink, picture, "JPEG" if source.accept == "image/jpeg" else "WEBP")


def _shrink(data: bytes, format: str) -> bytes:
    try:
        with Image.open(BytesIO(data), formats=["JPEG", "PNG"]) as picture:
            if picture.width * picture.height > _MAX_PIXELS:
                raise Image.DecompressionBombError
            picture.draft(None, _SIZE)
            small = ImageOps.exif_transpose(picture).convert("RGBA")
    except Image.DecompressionBombError:
        raise Refusal("TOO_MANY_PIXELS", f"Send a picture of at most {_MAX_PIXELS:,} pixels.") from None
    except (OSError, SyntaxError, ValueError):
        raise Refusal("NOT_A_PICTURE", "The body is not a whole JPEG or PNG picture.") from None
    small.thumbnail(_SIZE)
    if format == "JPEG":  # It has no transparency.
        small = Image.alpha_composite(Image.new("RGBA", small.size, "white"), small).convert("RGB")
    encoded = BytesIO()
    small.save(encoded, format)
    return encoded.getvalue()
