#pragma once

// What every portable kernel includes.

#include <cmath>
#include <type_traits>

#include "core/arithmetic.h"

#ifdef TAPEGRAD_ON_GPU
#include "kernels/cuda/launch.h"
#else
#include "kernels/portable/launch.h"
#endif

namespace tapegrad::kernels {

/// The type that arithmetic on T happens in. Parameters and statistics are stored in it too.
template <class T>
using Real = std::conditional_t<std::is_same_v<T, double>, double, float>;

/// An array of N dimensions as a kernel sees it. That of an absent array is false.
template <class T, int N>
class View {
 public:
  explicit View(const Array& array) {
    if (!array) return;
    require(array.dim() == N, "a kernel expected {} dimensions, but got {}", N, array);
    data_ = array.data<T>();
    std::copy_n(array.shape().begin(), N, sizes_.begin());
    std::copy_n(array.strides().begin(), N, strides_.begin());
  }

  TAPEGRAD_HD explicit operator bool() const { return data_ != nullptr; }
  TAPEGRAD_HD int64_t size(int dim) const { return sizes_[dim]; }

  TAPEGRAD_HD T& operator[](const std::array<int64_t, N>& index) const {
    int64_t offset = 0;
    for (int dim = 0; dim < N; ++dim) offset += index[dim] * strides_[dim];
    return data_[offset];
  }

  template <class... Index>
  TAPEGRAD_HD T& operator()(Index... index) const {
    static_assert(sizeof...(index) == N);
    return (*this)[{int64_t{index}...}];
  }

  /// The index of the i-th element, counted with dimension 1 fastest. Walking in that order
  /// follows the memory of a channels-last array.
  TAPEGRAD_HD std::array<int64_t, N> index(int64_t i) const {
    std::array<int64_t, N> result{};
    for (int turn = 0; turn + 1 < N; ++turn) {
      const int dim = turn == 0 ? 1 : N - turn;
      result[dim] = i % sizes_[dim];
      i /= sizes_[dim];
    }
    result[0] = i;
    return result;
  }

 private:
  T* data_ = nullptr;
  std::array<int64_t, N> sizes_{};
  std::array<int64_t, N> strides_{};
};

/// Writes `value` to `target`, or adds it. Without `add`, the target is never read.
template <class T, class Value>
TAPEGRAD_HD void put(T& target, Value value, bool add) {
  const auto real = static_cast<Real<T>>(value);
  target = add ? T(target + real) : T(real);
}

struct Plus {
  template <class Value>
  TAPEGRAD_HD Value operator()(const Value& a, const Value& b) const {
    return a + b;
  }
};

/// Two sums that are taken in one pass.
template <class Value>
struct SumPair {
  Value first{};
  Value second{};

  TAPEGRAD_HD SumPair operator+(const SumPair& other) const {
    return {first + other.first, second + other.second};
  }
};

/// For each row, calls store(row, the sum of term(row, j) over j below `length`).
template <class Value, class Term, class Store>
void sum_rows(RowCount rows, int64_t length, const Term& term, const Store& store) {
  reduce_rows(rows, length, Value{}, term, Plus{}, store);
}

}  // namespace tapegrad::kernels

/// Fills slots::name with the function template name<T>, for the float type of its first argument.
#define TAPEGRAD_PORTABLE(name)                                                        \
  const bool name##_filled =                                                           \
      slots::name.set_plain(this_device, [](const Array& first, const auto&... rest) { \
        with_float(#name, first.dtype(), [&]<class T>() { name<T>(first, rest...); }); \
      })

/// The same for a kernel that only moves values, and so takes every dtype.
#define TAPEGRAD_PORTABLE_ANY_TYPE(name)                                               \
  const bool name##_filled =                                                           \
      slots::name.set_plain(this_device, [](const Array& first, const auto&... rest) { \
        with_type(first.dtype(), [&]<class T>() { name<T>(first, rest...); });         \
      })
