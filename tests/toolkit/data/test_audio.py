import io
import random
import struct
import wave

import numpy as np
import pytest

from toolkit import tf

SAMPLES = [-1, -0.5, 0, 0.25]


def recording(width):
    values = [int(sample * 2 ** (8 * width - 1)) + 128 * (width == 1) for sample in SAMPLES]
    with wave.open(stored := io.BytesIO(), "wb") as file:
        file.setparams((2, width, 44100, 2, "NONE", ""))
        file.writeframes(b"".join(value.to_bytes(width, "little", signed=width > 1) for value in values))
    return stored.getvalue()


@pytest.mark.parametrize("width", [1, 2, 3, 4])
def test_samples_of_any_width_are_read(width):
    audio, rate = tf.audio.decode_wav(recording(width))
    assert audio.numpy().tolist() == [SAMPLES[:2], SAMPLES[2:]] and rate == 44100


def test_the_extensible_header_of_recorders_is_read():
    plain = recording(3)
    extension = struct.pack("<HHI", 22, 24, 3) + bytes.fromhex("0100000000001000800000aa00389b71")
    body = b"WAVEfmt " + struct.pack("<IH", 40, 0xFFFE) + plain[22:36] + extension + plain[36:]
    assert tf.audio.decode_wav(b"RIFF" + struct.pack("<I", len(body)) + body).audio.numpy().ravel().tolist() == SAMPLES


def test_a_truncated_file_is_refused():
    whole = recording(2)
    for length in range(len(whole)):
        with pytest.raises(tf.errors.InvalidArgumentError, match="WAV file"):
            tf.audio.decode_wav(whole[:length])


def test_a_damaged_file_gives_sound_or_a_clear_error():
    chance = random.Random(0)
    for _ in range(300):
        damaged = bytearray(recording(2))
        damaged[chance.randrange(len(damaged))] = chance.randrange(256)
        try:
            assert np.all(abs(tf.audio.decode_wav(bytes(damaged)).audio) <= 1)
        except tf.errors.InvalidArgumentError as error:
            assert "WAV file" in str(error)
