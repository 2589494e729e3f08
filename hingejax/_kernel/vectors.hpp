// Vector arithmetic, compiled both for any processor and for AVX2, and chosen at run time.
#pragma once

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <span>
#include <type_traits>
#include <vector>

namespace hingejax {

using Index = std::int64_t;

// Runs `loop`, with all that it calls inlined, in the widest instructions that we build for.
#if defined(__x86_64__)
template <class Loop>
[[gnu::target("avx2,fma"), gnu::flatten]] auto with_avx2(const Loop& loop) {
  return loop();
}
template <class Loop>
auto vectorized(const Loop& loop) {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") ? with_avx2(loop) : loop();
}
#else
template <class Loop>
auto vectorized(const Loop& loop) {
  return loop();
}
#endif

using Four = double __attribute__((vector_size(32)));

// Through this, the compiler moves a whole vector at once. `memcpy` makes it move two halves.
template <class Lanes>
struct [[gnu::packed, gnu::may_alias]] Unaligned {
  Lanes lanes;
};

template <class Lanes>
Lanes load(const double* from) {
  return reinterpret_cast<const Unaligned<Lanes>*>(from)->lanes;
}

template <class Lanes>
void store(double* to, const Lanes& lanes) {
  reinterpret_cast<Unaligned<Lanes>*>(to)->lanes = lanes;
}

// `sum_j product(j)`, where `product(j, lanes)` gives as many terms as `lanes` is wide.
// Four running sums hide the latency of an addition.
template <class Product>
double sum_of(Index size, const Product& product) {
  Four sums[4] = {};
  Index j = 0;
  for (; j + 16 <= size; j += 16)
    for (int part = 0; part < 4; ++part) sums[part] += product(j + 4 * part, Four{});
  for (; j + 4 <= size; j += 4) sums[0] += product(j, Four{});
  const Four all = (sums[0] + sums[1]) + (sums[2] + sums[3]);
  double total = (all[0] + all[1]) + (all[2] + all[3]);
  for (; j < size; ++j) total += product(j, 0.0);
  return total;
}

// A run of vectors that fits in the registers. The last may overlap the one before it.
template <int Count, class Lanes>
struct Piece {
  Index first, last;

  Index at(int r) const {
    return r == Count - 1 ? last : first + r * sizeof(Lanes) / sizeof(double);
  }
};

template <class Lanes, int Most, class Visit>
void with_piece(Index count, Index first, Index last, const Visit& visit) {
  if (count == Most) return visit(Piece<Most, Lanes>{first, last});
  if constexpr (Most > 1) with_piece<Lanes, Most - 1>(count, first, last, visit);
}

// Covers `size` numbers with pieces. They are of about one length, since a short one takes as long.
template <class Visit>
void in_pieces(Index size, const Visit& visit) {
  constexpr int most = 13;
  if (size < 4) return with_piece<double, 3>(size, 0, size - 1, visit);
  for (Index first = 0, left = (size + 3) / 4, count; left > 0; first += 4 * count, left -= count) {
    count = left > 2 * most ? most : left > most ? left / 2 : left;
    with_piece<Four, most>(count, first, std::min(first + 4 * count, size) - 4, visit);
  }
}

template <class T>
void prefetch(const T* first, Index count = 1) {
  for (Index at = 0; at < count; at += 64 / sizeof(T)) __builtin_prefetch(first + at);
  asm volatile("");  // or GCC, seeing no effect, drops the whole call
}

// `exp(x)` for `x <= 0`, to 1e-15, in a form that compilers vectorize: 2^n times a Taylor series.
inline double exp_of_negative(double x) {
  constexpr double rounder = 0x1.8p52;  // adding it leaves the nearest integer in the low bits
  x = std::max(x, -300.0);              // so that no later product is denormal
  const double shifted = x * 1.4426950408889634 + rounder, n = shifted - rounder;
  const double rest = (x - n * 0.6931471803691238) - n * 1.9082149292705877e-10;
  // Its terms go in pairs, which halves the chain of operations that wait for each other.
  double series = 1.0 / 479001600, coefficient = series;
#pragma GCC unroll 6
  for (int power = 12; power > 0; power -= 2) {
    const double odd = coefficient * power;
    series = series * (rest * rest) + (odd * rest + (coefficient = odd * (power - 1)));
  }
  return series * std::bit_cast<double>((std::bit_cast<std::uint64_t>(shifted) + 1023) << 52);
}

// `log(x)` to within 0.06: a float's bits, read as an integer, are nearly its logarithm.
inline double rough_log(double x) {
  const auto bits = (std::bit_cast<std::uint64_t>(x) >> 12) | std::bit_cast<std::uint64_t>(0x1p52);
  return ((std::bit_cast<double>(bits) - 0x1p52) * 0x1p-40 - 1023) * 0.6931471805599453;
}

// SplitMix64. The standard library's shuffles differ from one implementation to another.
struct Random {
  std::uint64_t state;

  Index below(Index bound) {
    std::uint64_t bits = state += 0x9E3779B97F4A7C15;
    bits = (bits ^ (bits >> 30)) * 0xBF58476D1CE4E5B9;
    bits = (bits ^ (bits >> 27)) * 0x94D049BB133111EB;
    return static_cast<Index>((bits >> 32) * static_cast<std::uint64_t>(bound) >> 32);
  }

  bool happens(double chance) { return static_cast<double>(below(1 << 30)) < chance * (1 << 30); }
};

}  // namespace hingejax
