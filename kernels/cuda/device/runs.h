#pragma once

// A thread of a tuned kernel takes runs of eight elements, which are 16 bytes in the 16-bit types.

#include <algorithm>

#include "kernels/portable/portable.h"

namespace tapegrad::kernels::gpu {

inline constexpr int run_length = 8;
using Run = std::array<float, run_length>;

/// The Run of value(0) to value(7).
template <class Value>
TAPEGRAD_DEVICE Run run_of(const Value& value) {
  return {value(0), value(1), value(2), value(3), value(4), value(5), value(6), value(7)};
}

/// Two 16-bit floats in a word, the first in its low half.
template <class T>
TAPEGRAD_DEVICE uint32_t paired(float first, float second) {
  if constexpr (T::dtype == bfloat16) {
    return same_bits<uint32_t>(__nv_bfloat162_raw(__floats2bfloat162_rn(first, second)));
  }
  return same_bits<uint32_t>(__half2_raw(__floats2half2_rn(first, second)));
}

template <class T>
TAPEGRAD_DEVICE Run unpaired(const uint4& stored) {
  const std::array words = {stored.x, stored.y, stored.z, stored.w};
  return run_of([&](int i) -> float {
    const uint32_t word = words[i / 2];
    if constexpr (T::dtype == bfloat16)
      return same_bits<float>(i % 2 == 0 ? word << 16U : word & 0xFFFF0000U);
    return same_bits<T>(static_cast<uint16_t>(i % 2 == 0 ? word : word >> 16U));
  });
}

/// A run as it lies in memory. Fetching several before unpacking any lets their loads overlap.
struct Fetched {
  template <class T>
  TAPEGRAD_DEVICE Run as() const {
    if constexpr (std::is_same_v<T, float>) {
      return same_bits<Run>(*this);
    } else {
      return unpaired<T>(low);
    }
  }

  uint4 low = {};
  /// Only float32 has a second half.
  uint4 high = {};
};

// These two take an address on 16 bytes.

template <class T>
TAPEGRAD_DEVICE Fetched fetch_run(const T* at) {
  const auto* words = reinterpret_cast<const uint4*>(at);
  return {__ldca(words), sizeof(T) == 4 ? __ldca(words + 1) : uint4{}};
}

template <class T>
TAPEGRAD_DEVICE void store_run(T* at, const Run& run) {
  auto* words = reinterpret_cast<uint4*>(at);
  if constexpr (std::is_same_v<T, float>) {
    __stwb(words, same_bits<Fetched>(run).low);
    __stwb(words + 1, same_bits<Fetched>(run).high);
  } else {
    __stwb(words, uint4{paired<T>(run[0], run[1]), paired<T>(run[2], run[3]),
                        paired<T>(run[4], run[5]), paired<T>(run[6], run[7])});
  }
}

/// Whether each run along the last dimension is dense and starts on 16 bytes.
inline bool has_packed_runs(const Array& x) {
  uintptr_t places = address_of(x);
  for (int dim = 0; dim + 1 < x.dim(); ++dim) {
    if (x.size(dim) > 1) places |= x.stride(dim) * size_of(x.dtype());
  }
  return x.stride(-1) == 1 && places % 16 == 0;
}

/// Divides numbers below 2^31 by a fixed one, with a multiplication.
class Divider {
 public:
  explicit Divider(int64_t divisor = 1)
      : divisor_(divisor),
        shift_(std::bit_width(divisor_ - 1)),
        factor_(((((uint64_t{1} << shift_) - divisor_) << 32U) / divisor_) + 1) {}

  /// Leaves the quotient in `number`, and returns the remainder.
  TAPEGRAD_DEVICE int take(int& number) const {
    const uint32_t whole = number;
    number = static_cast<int>((__umulhi(whole, factor_) + whole) >> shift_);
    return static_cast<int>(whole - (number * divisor_));
  }

 private:
  uint32_t divisor_;
  uint32_t shift_;
  uint32_t factor_;
};

/// A run of an Operand: `count` elements from `first` on in its last dimension. `outer` is the
/// index in the others, from the last but one backwards.
struct Place {
  std::array<int, 4> outer = {};
  int first = 0;
  int count = run_length;
};

enum class Use : uint8_t { read, write };

/// An array of up to five dimensions, in runs along the last. Its type is a value, so one kernel
/// serves float32 and both 16-bit types in any mixture. That of an absent array is false.
class Operand {
 public:
  /// Whether each array is absent or can be an Operand.
  template <class... Arrays>
  static bool take(const Arrays&... arrays) {
    const auto fits = [](const Array& x) {
      int64_t reach = 0;
      for (int dim = 0; dim < x.dim(); ++dim) reach += x.size(dim) * std::abs(x.stride(dim));
      return (x.dtype() == float32 || is_half(x.dtype())) && x.numel() > 0 &&
             std::max(reach, x.numel()) < INT32_MAX / 2;
    };
    return ((!arrays || fits(arrays)) && ...);
  }

  Operand() = default;
  /// With a `block_length`, each block of the kernel keeps to its own stretch of so many elements.
  explicit Operand(const Array& x, Use use = Use::read, int64_t block_length = 0) {
    if (!x) return;
    data_ = use == Use::write ? x.bytes() : const_cast<std::byte*>(x.bytes_to_read());
    if (std::vector<Access>* accesses = AccessScope::current(); accesses && !accesses->empty()) {
      accesses->back().block_bytes = block_length * size_of(x.dtype());
    }
    for (int i = 0; i + 1 < x.dim(); ++i) strides_.at(i) = static_cast<int>(x.stride(-2 - i));
    step_ = static_cast<int>(x.stride(-1));
    dtype_ = x.dtype();
    has_packed_runs_ = has_packed_runs(x);
  }

  TAPEGRAD_DEVICE explicit operator bool() const { return data_ != nullptr; }

  /// Zeros beyond the place's count, and if the array is absent.
  TAPEGRAD_DEVICE Fetched fetch(const Place& place) const {
    if (data_ == nullptr) return {};
    if (dtype_ == float32) {
      const auto* at = element<float>(place);
      if (is_packed(place)) return fetch_run(at);
      return same_bits<Fetched>(run_of([&](int i) { return i < place.count ? at[i * step_] : 0; }));
    }
    const auto* at = element<uint16_t>(place);
    if (is_packed(place)) return fetch_run(at);
    const auto half = [&](int i) -> uint32_t { return i < place.count ? at[i * step_] : 0; };
    const auto word = [&](int i) { return half(2 * i) | (half((2 * i) + 1) << 16U); };
    return {{word(0), word(1), word(2), word(3)}};
  }

  TAPEGRAD_DEVICE Run unpack(const Fetched& fetched) const {
    if (dtype_ == float32) return fetched.as<float>();
    return dtype_ == bfloat16 ? fetched.as<BFloat16>() : fetched.as<Float16>();
  }

  TAPEGRAD_DEVICE Run load(const Place& place) const { return unpack(fetch(place)); }

  TAPEGRAD_DEVICE void store(const Place& place, const Run& run) const {
    if (dtype_ == float32) return store_as<float>(place, run);
    dtype_ == bfloat16 ? store_as<BFloat16>(place, run) : store_as<Float16>(place, run);
  }

  /// Stores the run, or adds it.
  TAPEGRAD_DEVICE void put(const Place& place, const Run& run, bool add) const {
    const Run old = add ? load(place) : Run{};
    store(place, run_of([&](int i) { return add ? old[i] + run[i] : run[i]; }));
  }

 private:
  TAPEGRAD_DEVICE bool is_packed(const Place& place) const {
    return has_packed_runs_ && place.count == run_length;
  }

  template <class T>
  TAPEGRAD_DEVICE T* element(const Place& place) const {
    int offset = place.first * step_;
    for (int i = 0; i < 4; ++i) offset += place.outer[i] * strides_[i];
    return reinterpret_cast<T*>(data_) + offset;
  }

  template <class T>
  TAPEGRAD_DEVICE void store_as(const Place& place, const Run& run) const {
    T* at = element<T>(place);
    if (is_packed(place)) return store_run(at, run);
    for (int i = 0; i < run_length; ++i) {
      if (i < place.count) at[i * step_] = run[i];
    }
  }

  alignas(16) std::array<int, 4> strides_ = {};
  std::byte* data_ = nullptr;
  int step_ = 0;
  Dtype dtype_ = float32;
  bool has_packed_runs_ = false;
};

/// Run number `run` of a last dimension of that length.
TAPEGRAD_DEVICE Place place_of(int run, int length, const std::array<int, 4>& outer = {}) {
  const int rest = length - (run * run_length);
  return {outer, run * run_length, rest < run_length ? rest : run_length};
}

}  // namespace tapegrad::kernels::gpu
