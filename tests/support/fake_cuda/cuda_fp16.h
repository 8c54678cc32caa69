#pragma once
#include <algorithm>
#include <cmath>
#include <cstdint>

template <int FRACTION_BITS, int BIAS> struct Narrow {
  static constexpr int ONE = 1 << FRACTION_BITS, INFINITE = (2 * BIAS + 1) * ONE;
  uint16_t bits;

  explicit Narrow(double value) : bits(std::isnan(value) ? 0x7FFF : INFINITE) {
    if (std::isfinite(value)) {
      int exponent = std::max(std::ilogb(value), 1 - BIAS);
      double steps = std::nearbyint(std::ldexp(std::fabs(value), FRACTION_BITS - exponent));
      bits = std::min<double>((exponent + BIAS - 1) * ONE + steps, INFINITE);
    }
    bits |= std::signbit(value) << 15;
  }
  operator float() const {
    int size = bits & 0x7FFF, field = std::max(size / ONE, 1);
    float value = std::ldexp(float(size - (field - 1) * ONE), field - BIAS - FRACTION_BITS);
    if (size >= INFINITE) value = size == INFINITE ? INFINITY : NAN;
    return bits >> 15 ? -value : value;
  }
};
using __half = Narrow<10, 15>;
