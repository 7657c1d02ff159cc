#pragma once

#include <initializer_list>
#include <span>
#include <utility>
#include <vector>

#include "check.h"
#include "tapegrad/capi/tapegrad.h"
#include "tapegrad/core/array.h"

namespace tapegrad::capi {

/// Where a call's results go. Only the first is required.
using Results = std::initializer_list<DLManagedTensor**>;

/// One call from C: it checks each argument as it converts it.
class Call {
 public:
  Call(const char* function, Results results);

  const Check& check() const { return check_; }

  /// An array that is only read.
  Array in(const char* name, const DLTensor* tensor) {
    return optional(name, &required(name, tensor));
  }
  /// The same, but absent if null.
  Array optional(const char* name, const DLTensor* tensor) { return take(name, tensor, false); }
  /// An array that is written, and absent if null. It may overlap neither itself nor an input.
  Array out(const char* name, const DLTensor* tensor) { return take(name, tensor, true); }

  template <class T>
  T& required(const char* name, T* pointer) const {
    check_.that(pointer != nullptr, "{} is required, but is null", name);
    return *pointer;
  }

  template <class T>
  std::vector<T> list(const char* name, const T* values, int64_t count) const {
    check_.that(count >= 0 && count <= INT32_MAX, "{} cannot have {} entries", name, count);
    return count == 0 ? std::vector<T>() : std::vector<T>(&required(name, values), values + count);
  }

  int small(const char* name, int64_t value) const {
    check_.that(std::in_range<int>(value), "{} is out of range at {}", name, value);
    return static_cast<int>(value);
  }

  /// The enumerator with this value, of those up to `last`.
  template <class Enum>
  Enum mode(int64_t value, Enum last) const {
    const int most = static_cast<int>(last);
    check_.that(value >= 0 && value <= most, "the mode must be from 0 to {}, but is {}", most,
                value);
    return static_cast<Enum>(value);
  }

  /// Hands over all of the results or none.
  void deliver(std::span<const Array> arrays) const;
  void deliver(const Array& array) const { deliver({&array, 1}); }

 private:
  struct Taken {
    const char* name;
    Array array;
    bool written;
  };

  Array take(const char* name, const DLTensor* tensor, bool written);

  Check check_;
  Results results_;
  std::vector<Taken> taken_;
};

/// These set the calling thread's message, the second from the exception that is being handled.
TapegradStatus succeeded() noexcept;
TapegradStatus failed() noexcept;

/// The body of every C function: runs `body`, delivers what it returns, and lets nothing escape.
template <class Body>
TapegradStatus guard(const char* function, Results results, const Body& body) noexcept {
  try {
    Call call(function, results);
    if constexpr (std::is_void_v<decltype(body(call))>) {
      body(call);
    } else {
      call.deliver(body(call));
    }
    return succeeded();
  } catch (...) {
    return failed();
  }
}

}  // namespace tapegrad::capi
