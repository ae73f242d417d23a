// Scalar arithmetic, written so that the compiler can vectorise it.
#ifndef SLDNET_CPU_NUMBER_HPP_
#define SLDNET_CPU_NUMBER_HPP_

#include <cstdint>
#include <initializer_list>
#include <type_traits>

namespace sldnet {

// The upper half of a float.
using Bf16 = std::uint16_t;

enum class Type { kFp32, kBf16 };

inline int SizeOf(Type type) { return type == Type::kFp32 ? 4 : 2; }

// Calls body with a value of the C++ type that `type` names.
template <typename Body>
void WithType(Type type, const Body& body) {
  type == Type::kFp32 ? body(float{}) : body(Bf16{});
}

template <typename To, typename From>
To BitCast(From from) {
  return __builtin_bit_cast(To, from);
}

inline float Widen(float value) { return value; }
inline float Widen(Bf16 value) {
  return BitCast<float>(std::uint32_t{value} << 16);
}

// Rounds to nearest, ties to even.
template <typename T>
T Narrow(float value) {
  if constexpr (std::is_same_v<T, float>) {
    return value;
  } else {
    const auto bits = BitCast<std::uint32_t>(value);
    return static_cast<Bf16>((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
  }
}

// Keeps NaN, so that a run that diverges shows it.
inline float AtLeast(float value, float floor) {
  return value < floor ? floor : value;
}

// exp(x) for x <= 0, within 3e-7 of its value: 2^n times a Taylor polynomial.
inline float ExpOfNegative(float x) {
  constexpr float kRounder = 12582912.f;  // 1.5 * 2^23 leaves no fraction bits.
  x = AtLeast(x, -80.f);
  const float rounded = x * 1.44269504f + kRounder;
  const float n = rounded - kRounder;
  const float r = x - n * 0.693359375f + n * 2.12194440e-4f;
  float series = 1.f / 720;
  for (const float term : {1.f / 120, 1.f / 24, 1.f / 6, 0.5f, 1.f, 1.f}) {
    series = series * r + term;
  }
  return series * BitCast<float>((BitCast<std::uint32_t>(rounded) + 127) << 23);
}

}  // namespace sldnet

#endif  // SLDNET_CPU_NUMBER_HPP_
