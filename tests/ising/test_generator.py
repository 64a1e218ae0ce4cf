import numpy as np

from latml.ising.generator import draw


def test_equals_xoshiro256_in_python_integers():
    def rotate(x, by):
        return (x << by | x >> 64 - by) % 2**64

    s = [1, 2, 3, 2**64 - 5]
    state = tuple(map(np.uint64, s))
    for _ in range(50):
        bits, state = draw(tuple(map(np.uint64, state)))
        assert bits == (rotate((s[0] + s[3]) % 2**64, 23) + s[0]) % 2**64
        shifted = (s[1] << 17) % 2**64
        for into, source in ((2, 0), (3, 1), (1, 2), (0, 3)):
            s[into] ^= s[source]
        s[2], s[3] = s[2] ^ shifted, rotate(s[3], 45)
