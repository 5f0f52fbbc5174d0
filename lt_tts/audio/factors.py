"""Ways to write a hop as a product."""

import math


def prime_factors(number: int) -> list[int]:
    """Largest first."""
    factors: list[int] = []
    while (rest := number // math.prod(factors)) > 1:
        factors.append(next(factor for factor in range(2, rest + 1) if rest % factor == 0))
    return factors[::-1]


def even_factors(number: int, count: int) -> list[int]:
    """At most `count` factors of similar size, largest first."""
    factors = [1] * count
    for prime in prime_factors(number):
        factors[factors.index(min(factors))] *= prime
    return sorted((factor for factor in factors if factor > 1), reverse=True)
