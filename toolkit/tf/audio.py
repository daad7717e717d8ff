"""WAV files."""

from toolkit.data.formats.audio import decode_wav, encode_wav

__all__ = ["decode_wav", "encode_wav"]
