"""The layers' kernels. Activations are (key points, width) vectors, and `d_x` gathers the gradient by x."""

from typing import Any

from numba import njit

from dyg2t_robot.fusing.lanes import (
    TILE_COLUMNS,
    TILE_ROWS,
    Lanes,
    Matrix,
    Pointer,
    ahead,
    at_least,
    filled,
    floor,
    sqrt,
    tile,
    total,
    two_to_the,
    where_positive,
)

# These are called from kernels alone, whose cache holds them.
_OPTIONS: dict[str, Any] = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
inner_kernel: Any = njit(**_OPTIONS)

_NORM_EPSILON = 1e-5
_LEAST_POWER = -60.0  # Less would lead to denormal numbers, which are slow.


@inner_kernel
def product(out: Matrix, left: Matrix, right: Matrix, sizes: tuple[int, int, int], adds: bool) -> None:
    """out[r, c] = Σₙ left[r, n] right[c, n], for `sizes` of r, c and n. An `out` of floats sums the lanes."""
    for row in range(0, sizes[0], TILE_ROWS):
        for column in range(0, sizes[1], TILE_COLUMNS):
            tile(out, left, right, (row, column), sizes, adds)


@inner_kernel
def strided(start: Pointer, row_stride: int, column_stride: int) -> Matrix:
    """Numba would compile `product` again for each stride that is written out."""
    return start, row_stride + 0, column_stride + 0


@inner_kernel
def exp(x: Lanes) -> Lanes:
    """For x ≤ 0, to float32's precision."""
    power = at_least(x * 1.4426950409, _LEAST_POWER)
    whole = floor(power + 0.5)
    r = (power - whole) * 0.6931471806
    series = 1.0 + r * (1.0 + r * (1 / 2 + r * (1 / 6 + r * (1 / 24 + r * (1 / 120 + r * (1 / 720))))))
    return series * two_to_the(whole)


@inner_kernel
def sigmoid(x: Lanes) -> Lanes:
    above = at_least(x, 0.0)
    rising = exp(x - above)
    return rising / (rising + exp(0.0 - above))


@inner_kernel
def linear(y: Pointer, x: Pointer, weights: Pointer, keys: int, wide: int, inputs: int) -> None:
    """`weights` are the matrix and then the bias."""
    for key in range(keys):
        for c in range(wide):
            y[key * wide + c] = filled(weights[wide * inputs + c])
    sizes = keys, wide, inputs
    product(strided(y, wide, 1), strided(x, inputs, 1), strided(weights, inputs, 1), sizes, keys > 0)


@inner_kernel
def linear_back(
    d_y: Pointer,
    x: Pointer,
    d_x: Pointer,
    weights: Pointer,
    d_weights: Pointer,
    keys: int,
    wide: int,
    inputs: int,
) -> None:
    adds = keys > 0
    product(
        strided(d_x, inputs, 1),
        strided(d_y, wide, 1),
        strided(weights, 1, inputs),
        (keys, inputs, wide),
        adds,
    )
    product(
        strided(d_weights, inputs, 1),
        strided(d_y, 1, wide),
        strided(x, 1, inputs),
        (wide, inputs, keys),
        adds,
    )
    for c in range(wide):
        d_weights[wide * inputs + c] += total(_sum(ahead(d_y, c), keys, wide))


@inner_kernel
def _sum(x: Pointer, count: int, stride: int) -> Lanes:
    summed = filled(0.0)
    for index in range(count):
        summed += x[index * stride]
    return summed


@inner_kernel
def relu(x: Pointer, count: int) -> None:
    for index in range(count):
        x[index] = at_least(x[index], 0.0)


@inner_kernel
def relu_back(x: Pointer, d_x: Pointer, count: int) -> None:
    for index in range(count):
        d_x[index] = where_positive(x[index], d_x[index])


@inner_kernel
def add(y: Pointer, a: Pointer, b: Pointer, count: int) -> None:
    for index in range(count):
        y[index] = a[index] + b[index]


@inner_kernel
def norm(y: Pointer, x: Pointer, kept: Pointer, weights: Pointer, keys: int, wide: int) -> None:
    """`weights` are the scales and then the shifts. It keeps each mean, and the inverse of each deviation."""
    for key in range(keys):
        row, squares = ahead(x, key * wide), filled(0.0)
        mean = _sum(row, wide, 1) / wide
        for c in range(wide):
            squares += (row[c] - mean) * (row[c] - mean)
        kept[2 * key], kept[2 * key + 1] = mean, (inverse := 1.0 / sqrt(squares / wide + _NORM_EPSILON))
        for c in range(wide):
            y[key * wide + c] = (row[c] - mean) * inverse * weights[c] + weights[wide + c]


@inner_kernel
def norm_back(
    d_y: Pointer,
    x: Pointer,
    d_x: Pointer,
    kept: Pointer,
    weights: Pointer,
    d_weights: Pointer,
    keys: int,
    wide: int,
) -> None:
    for key in range(keys):
        mean, inverse, level, slope = kept[2 * key], kept[2 * key + 1], filled(0.0), filled(0.0)
        for c in range(wide):
            scaled = d_y[key * wide + c] * weights[c]
            level += scaled
            slope += scaled * (x[key * wide + c] - mean)
        level, slope = level / wide, slope * inverse * inverse / wide
        for c in range(wide):
            at = key * wide + c
            d_x[at] += inverse * (d_y[at] * weights[c] - level - slope * (x[at] - mean))
    for c in range(wide):
        by_scale = filled(0.0)
        for key in range(keys):
            by_scale += d_y[key * wide + c] * (x[key * wide + c] - kept[2 * key]) * kept[2 * key + 1]
        d_weights[c] += total(by_scale)
        d_weights[wide + c] += total(_sum(ahead(d_y, c), keys, wide))


@inner_kernel
def gate(y: Pointer, a: Pointer, b: Pointer, kept: Pointer, weights: Pointer, keys: int, wide: int) -> None:
    """A share of b and the rest of a. `weights` act on a, on b and on a - b. It keeps the shares."""
    for key in range(keys):
        first, of_a, of_b = key * wide, filled(0.0), filled(0.0)
        for c in range(wide):
            of_a += a[first + c] * (weights[c] + weights[2 * wide + c])
            of_b += b[first + c] * (weights[wide + c] - weights[2 * wide + c])
        kept[key] = share = sigmoid(of_a + of_b)
        for at in range(first, first + wide):
            y[at] = a[at] + share * (b[at] - a[at])


@inner_kernel
def gate_back(
    d_y: Pointer,
    a: Pointer,
    b: Pointer,
    d_a: Pointer,
    d_b: Pointer,
    kept: Pointer,
    d_kept: Pointer,
    weights: Pointer,
    d_weights: Pointer,
    keys: int,
    wide: int,
) -> None:
    for key in range(keys):
        first, share, d_logit = key * wide, kept[key], filled(0.0)
        for at in range(first, first + wide):
            d_logit += d_y[at] * (b[at] - a[at])
        d_kept[key] = d_logit = d_logit * share * (1.0 - share)
        for c in range(wide):
            d_a[first + c] += d_y[first + c] * (1.0 - share) + d_logit * (weights[c] + weights[2 * wide + c])
            d_b[first + c] += d_y[first + c] * share + d_logit * (weights[wide + c] - weights[2 * wide + c])
    for c in range(wide):
        by_a, by_b = filled(0.0), filled(0.0)
        for key in range(keys):
            by_a += d_kept[key] * a[key * wide + c]
            by_b += d_kept[key] * b[key * wide + c]
        d_weights[c] += total(by_a)
        d_weights[wide + c] += total(by_b)
        d_weights[2 * wide + c] += total(by_a - by_b)
