"""What a page says about itself, whether it is served or exported: its title, its link preview and its source."""

import html
import os

from specviz.errors import SpecvizError

TITLE = "specviz: watch speculative decoding"
DESCRIPTION = (
    "A real language model guesses a few tokens ahead, checks them in one pass, and writes the same text sooner. "
    "Every round is animated, and the speedup is measured."
)


def tags(image_address: str | None) -> str:
    """The meta tags of the card that a link to the page unfolds into. Crawlers need the image's whole address."""
    shared = {"title": TITLE, "description": DESCRIPTION} | ({"image": image_address} if image_address else {})
    card = "summary_large_image" if image_address else "summary"
    properties = {f"og:{key}": value for key, value in {**shared, "type": "website"}.items()}
    names = {f"twitter:{key}": value for key, value in {**shared, "card": card}.items()}
    return "".join(
        f'<meta {attribute}="{key}" content="{html.escape(value)}">'
        for attribute, values in (("property", properties), ("name", {**names, "description": DESCRIPTION}))
        for key, value in values.items()
    )


def source_address() -> str | None:
    """Where the host says that this page's code is. A Space's own files will do."""
    if address := os.environ.get("SPECVIZ_SOURCE_URL"):
        if not address.startswith(("https://", "http://")):
            raise SpecvizError("SPECVIZ_SOURCE_URL must begin with https:// or http://; correct it or unset it.")
        return address
    space = os.environ.get("SPACE_ID")
    return f"https://huggingface.co/spaces/{space}/tree/main" if space else None
