"""The two 64-bit hashes that decide which bin TensorFlow puts a string in, so trained models depend on them."""

from __future__ import annotations

import struct

_MASK = (1 << 64) - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def _rotate(word: int, distance: int) -> int:
    """Rotates right."""
    word &= _MASK
    return (word >> distance | word << (64 - distance)) & _MASK


def _fold(word: int) -> int:
    word &= _MASK
    return word ^ word >> 47


def _merge(u: int, v: int, multiplier: int) -> int:
    return _fold((v ^ _fold((u ^ v) * multiplier)) * multiplier) * multiplier & _MASK


def _absorb(words: tuple[int, ...], a: int, b: int) -> tuple[int, int]:
    first, second, third, fourth = words
    a += first
    total = a + second + third
    return (total + fourth) & _MASK, (_rotate(b + a + fourth, 21) + _rotate(total, 44) + a) & _MASK


def farmhash(data: bytes) -> int:
    """FarmHash's `Fingerprint64` (Pike, 2014)."""
    size = len(data)
    if size > 64:
        return _farmhash_blocks(data)
    multiplier = _K2 + 2 * size

    def word(start: int, length: int = 8) -> int:
        return int.from_bytes(data[start : start + length], "little")

    if size > 16:
        a, b = word(0) * (_K1 if size <= 32 else _K2), word(8)
        c, d = word(size - 8) * multiplier, word(size - 16) * _K2
        y = _rotate(a + b, 43) + _rotate(c, 30) + d
        z = _merge(y, a + _rotate(b + _K2, 18) + c, multiplier)
        if size <= 32:
            return z
        e, f = word(16) * multiplier, word(24)
        g, h = (y + word(size - 32)) * multiplier, (z + word(size - 24)) * multiplier
        return _merge(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, multiplier)
    if size >= 8:
        a, b = word(0) + _K2, word(size - 8)
        return _merge(_rotate(b, 37) * multiplier + a, (_rotate(a, 25) + b) * multiplier, multiplier)
    if size >= 4:
        return _merge(size + (word(0, 4) << 3), word(size - 4, 4), multiplier)
    if size:
        return _fold((data[0] + (data[size >> 1] << 8)) * _K2 ^ (size + (data[-1] << 2)) * _K0) * _K2 & _MASK
    return _K2


def _farmhash_blocks(data: bytes) -> int:
    x, y = 81 * _K2 + int.from_bytes(data[:8], "little"), 81 * _K1 + 113
    z, v, w = _fold(y * _K2 + 113) * _K2, (0, 0), (0, 0)
    multiplier, gain = _K1, 1
    for start in (*range(0, len(data) - 64, 64), -64):
        if start < 0:  # The last block ends with the data, and is mixed differently.
            multiplier, gain = _K1 + ((z & 0xFF) << 1), 9
            first = w[0] + ((len(data) - 1) & 63)
            v, w = (v[0] + first, v[1]), (v[0] + 2 * first, w[1])
        words = struct.unpack_from("<8Q", data, start)
        x = _rotate(x + y + v[0] + words[1], 37) * multiplier ^ w[1] * gain
        y = _rotate(y + v[1] + words[6], 42) * multiplier + v[0] * gain + words[5]
        z = _rotate(z + w[0], 33) * multiplier
        v, w = _absorb(words[:4], v[1] * multiplier, x + w[0]), _absorb(words[4:], z + w[1], y + words[2])
        x, z = z, x
    return _merge(_merge(v[0], w[0], multiplier) + _fold(y) * _K0 + z, _merge(v[1], w[1], multiplier) + x, multiplier)


def join_fingerprints(first: int, second: int) -> int:
    """One fingerprint for an ordered pair of them."""
    multiplier = 0xC6A4A7935BD1E995
    return _fold(_fold((first ^ multiplier ^ _fold(second * multiplier) * multiplier) * multiplier) * multiplier)


def siphash(data: bytes, key: tuple[int, int]) -> int:
    """SipHash-2-4 (Aumasson and Bernstein, 2012)."""
    constants = struct.unpack(">4Q", b"somepseudorandomlygeneratedbytes")
    a, b, c, d = ((constant ^ half) & _MASK for constant, half in zip(constants, key * 2))
    padded = data + bytes(7 - len(data) % 8) + bytes([len(data) & 0xFF])
    for (word,) in struct.iter_unpack("<Q", padded):
        a, b, c, d = _sip_rounds(a, b, c, d ^ word, 2)
        a ^= word
    a, b, c, d = _sip_rounds(a, b, c ^ 0xFF, d, 4)
    return a ^ b ^ c ^ d


def _sip_rounds(a: int, b: int, c: int, d: int, count: int) -> tuple[int, int, int, int]:
    for left, right in ((13, 16), (17, 21)) * count:  # A round is two halves, which swap the roles of a and c.
        a, c = (a + b) & _MASK, (c + d) & _MASK
        a, b, c, d = c, _rotate(b, 64 - left) ^ a, _rotate(a, 32), _rotate(d, 64 - right) ^ c
    return a, b, c, d
