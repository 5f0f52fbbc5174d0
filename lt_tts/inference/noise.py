"""Draw the same normal noise as a seeded `torch.Generator` on the CPU, without importing torch."""

import numpy as np

# torch transforms this many uniform numbers at once, and draws smaller tensors another way.
_BLOCK = 16


class TorchNoise:
    """Reproduces consecutive calls of `torch.randn`, so a seed sounds the same in every runtime.

    Both libraries have the Mersenne Twister, and torch applies the Box-Muller transform to it.

    Args:
        seed: The argument of `torch.Generator.manual_seed`, of which torch uses 32 bits.
    """

    def __init__(self, seed: int) -> None:
        self._twister = np.random.RandomState(seed % 2**32)
        self._spare: list[float] = []

    def normal(self, rows: int, columns: int) -> np.ndarray:
        """Return float32 standard normal noise of shape (rows, columns)."""
        size = rows * columns
        if size < _BLOCK:
            return np.array([self._draw_one() for _ in range(size)], np.float32).reshape(rows, -1)
        values = self._draw_uniform(size)
        whole = size - size % _BLOCK
        values[:whole] = _transform_blocks(values[:whole])
        if whole < size:
            values[-_BLOCK:] = _transform_blocks(self._draw_uniform(_BLOCK))
        return values.reshape(rows, columns)

    def _draw_words(self, count: int) -> np.ndarray:
        return self._twister.randint(2**32, size=count, dtype=np.uint32)

    def _draw_uniform(self, count: int) -> np.ndarray:
        return (self._draw_words(count) & 0xFFFFFF).astype(np.float32) / 2**24

    def _draw_one(self) -> float:
        """Draw in double precision. Each transform gives two numbers, and the second is kept."""
        if self._spare:
            return self._spare.pop()
        high, low = self._draw_words(4).astype(np.uint64).reshape(2, 2).T
        turns, uniform = (high << np.uint64(32) | low) % np.uint64(2**53) / 2**53
        radius = np.sqrt(-2 * np.log1p(-uniform))
        self._spare.append(radius * np.sin(2 * np.pi * turns))
        return radius * np.cos(2 * np.pi * turns)


def _transform_blocks(uniform: np.ndarray) -> np.ndarray:
    """Pair each number in the first half of a block with its counterpart in the second half."""
    first, second = uniform.reshape(-1, 2, _BLOCK // 2).transpose(1, 0, 2)
    radius = np.sqrt(-2 * np.log(1 - first))
    angle = 2 * np.pi * second
    return np.stack([radius * np.cos(angle), radius * np.sin(angle)], axis=1).ravel()
