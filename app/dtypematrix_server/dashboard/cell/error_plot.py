"""Where to draw errors in ulps against inputs. Places are percentages, so a plot fits any width."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from dtypematrix.reports.accuracy import CORRECTLY_ROUNDED, Accuracy, Band, in_ulps

# The share of the width between the negative inputs and the positive ones.
_GAP = 3
# The lowest error that has a height of its own, as a power of two. An exact band is a line along the axis.
_FLOOR = -3
_THINNEST = 1.5
_MOST_LEVELS = 5
# Ticks that are closer than this share of the width would collide: on any screen, and on a narrow one.
_ROOM, _ROOM_IF_NARROW = 5.5, 11
_TICK_EXPONENTS = (0, 8, -8, 3, -3, 32, -32, 256, -256)
_SUPERSCRIPTS = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹")


class Bar(NamedTuple):
    x: float
    y: float
    width: float
    height: float
    is_correctly_rounded: bool
    label: str


class Tick(NamedTuple):
    at: float
    label: str
    needs_room: bool = False


def _power_of_two(sign: int, exponent: int) -> str:
    minus = "-" if sign < 0 else ""
    if abs(exponent) > 8:
        return f"{minus}2{str(exponent).translate(_SUPERSCRIPTS)}"
    return f"{minus}{2**exponent}" if exponent >= 0 else f"{minus}1/{2**-exponent}"


def _stretched(exponent: int) -> float:
    """Sizes near 1 get the most room."""
    return math.asinh(exponent / 4)


@dataclass(frozen=True)
class Axes:
    """Plots that share them can be compared by eye. All three numbers are powers of two."""

    smallest_input: int
    largest_input: int
    largest_error: int

    @classmethod
    def that_fit(cls, accuracies: Sequence[Accuracy]) -> Self:
        profiles = [each.profile for each in accuracies if each.profile]
        exponents = [exponent for each in profiles for exponent in each.exponents] or [-1, 1]
        largest = max([1, *(band.ulps for each in profiles for band in each.bands())])
        return cls(min(exponents), max(exponents), min(math.ceil(math.log2(largest)), 1023))

    def x(self, sign: int, exponent: int) -> float:
        start, end = _stretched(self.smallest_input), _stretched(self.largest_input)
        outwards = (_stretched(exponent) - start) / (end - start)
        return 50 + sign * (_GAP + outwards * (100 - _GAP)) / 2

    def y(self, ulps: float) -> float:
        power = math.log2(max(ulps, 2**_FLOOR))
        return 100 * max(self.largest_error - power, 0) / (self.largest_error - _FLOOR)

    def _bar(self, band: Band) -> Bar:
        left, right = sorted(self.x(band.sign, each) for each in (band.low, band.high))
        top = min(self.y(band.ulps), 100 - _THINNEST)
        inputs = f"{_power_of_two(band.sign, band.low)} to {_power_of_two(band.sign, band.high)}"
        x, y, width, height = (round(each, 2) for each in (left, top, right - left, 100 - top))
        return Bar(x, y, width, height, band.ulps <= CORRECTLY_ROUNDED, f"{inputs}: {in_ulps(band.ulps)}")

    def bars(self, accuracy: Accuracy) -> list[Bar]:
        return [self._bar(band) for band in accuracy.profile.bands()] if accuracy.profile else []

    def levels(self) -> list[Tick]:
        """The first is that of correct rounding."""
        step = math.ceil((self.largest_error + 1) / (_MOST_LEVELS - 1))
        powers = range(-1, self.largest_error + 1, step)
        return [Tick(round(self.y(2.0**each), 2), "0.5" if each < 0 else _power_of_two(1, each)) for each in powers]

    def ticks(self) -> list[Tick]:
        ticks = [Tick(50, "0")]
        within = [each for each in _TICK_EXPONENTS if self.smallest_input < each < self.largest_input]
        for exponent in [*within[:1], self.largest_input, *within[1:]]:
            at = self.x(1, exponent)
            if all(abs(at - each.at) >= _ROOM for each in ticks):
                is_crowded = any(abs(at - each.at) < _ROOM_IF_NARROW for each in ticks if not each.needs_room)
                for sign in (-1, 1):
                    ticks.append(Tick(round(self.x(sign, exponent), 2), _power_of_two(sign, exponent), is_crowded))
        return ticks
