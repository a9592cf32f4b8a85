"""Removing what an exported scene must not disclose: image metadata and absolute paths."""

import re

_PNG_SIGNATURE = b"\x89PNG\r\n\x1a\n"
_PNG_PIXEL_CHUNKS = (b"IHDR", b"PLTE", b"tRNS", b"IDAT", b"IEND")

_JPEG_START = b"\xff\xd8"
_JPEG_END = b"\xff\xd9"
_JPEG_MARKER = re.compile(rb"\xff[^\x00\x01\xd0-\xd8\xff]")
"""Not a stuffed byte, a restart marker or padding, all of which occur in entropy-coded data."""
_JPEG_PIXEL_MARKERS = (*range(0xC0, 0xD0), *range(0xDA, 0xDE))
"""Frame headers, Huffman and quantization tables, scans, and restart intervals."""
_START_OF_SCAN = 0xDA
_MINIMAL_JFIF = b"\xff\xe0\x00\x10JFIF\x00\x01\x01\x00\x00\x01\x00\x01\x00\x00"

_ABSOLUTE_DIRECTORY = re.compile(
    r"""(?:(?<![^\s'"(\[])(?:file:)?(?:~|\.\.)?[/\\]|\b[A-Za-z]:[/\\])(?:(?:(?!\s['"(]?[/\\]|\([/\\])[^/\\])*[/\\])*"""
)
"""From the root to the last separator. Directory names may contain spaces, so only another root ends the match."""


def remove_directories(text: str) -> str:
    """Reduce each absolute path in `text` to its file name."""
    return _ABSOLUTE_DIRECTORY.sub("", text)


def remove_image_metadata(encoded_image: bytes) -> bytes:
    """Keep only the parts of a PNG or JPEG that its pixels are decoded from. Nothing is re-encoded."""
    if encoded_image.startswith(_PNG_SIGNATURE):
        return _filter_png_chunks(encoded_image)
    if encoded_image.startswith(_JPEG_START):
        return _filter_jpeg_segments(encoded_image)
    raise ValueError("it has no PNG or JPEG signature")


def _filter_png_chunks(data: bytes) -> bytes:
    chunks = [_PNG_SIGNATURE]
    offset = len(_PNG_SIGNATURE)
    chunk_type = b""
    while offset < len(data) and chunk_type != b"IEND":
        end = offset + 12 + int.from_bytes(data[offset : offset + 4])
        chunk_type = data[offset + 4 : offset + 8]
        if chunk_type in _PNG_PIXEL_CHUNKS:
            chunks.append(data[offset:end])
        offset = end
    return b"".join(chunks)


def _filter_jpeg_segments(data: bytes) -> bytes:
    """Also drops what follows the image, such as a phone's second picture or video."""
    segments = [_JPEG_START]
    match = _JPEG_MARKER.search(data)
    while match and match[0] != _JPEG_END:
        start = match.start()
        end = start + 2 + int.from_bytes(data[start + 2 : start + 4])
        marker = data[start + 1]
        payload = data[start + 4 : end]
        match = _JPEG_MARKER.search(data, end)
        if marker == _START_OF_SCAN:
            end = match.start() if match else len(data)
        if marker in _JPEG_PIXEL_MARKERS:
            segments.append(data[start:end])
        # These two select the colour space. They are rewritten, as JFIF may hold a thumbnail.
        elif marker == 0xE0 and payload.startswith(b"JFIF\x00"):
            segments.append(_MINIMAL_JFIF)
        elif marker == 0xEE and payload.startswith(b"Adobe") and len(payload) >= 12:
            segments.append(b"\xff\xee\x00\x0e" + payload[:12])
    return b"".join([*segments, _JPEG_END])
