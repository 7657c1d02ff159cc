#pragma once

#include <array>

#include "core/access.h"
#include "core/check.h"
#include "tapegrad/kernels/dispatch.h"
#include "tapegrad/kernels/gradient.h"

namespace tapegrad::kernels {

/// The implementations of one kernel, which each back end fills in from the file that holds its
/// own. The first argument decides the device and the type. Arguments arrive checked, with their
/// results allocated, and with any strides.
template <class... Args>
class Kernel {
 public:
  using Plain = void (*)(const Array&, const Args&...);
  /// Returns false, having written nothing, to leave a case to the plain kernel.
  using Tuned = bool (*)(const Array&, const Args&...);

  constexpr explicit Kernel(const char* name) : name_(name) {}

  void operator()(const Array& first, const Args&... args) const {
    if (try_tuned(first, args...)) return;
    const Plain plain = plain_[index(first.device())];
    require(plain, "{}: there is no kernel for the device {}", name_, first.device());
    const AccessScope scope;
    plain(first, args...);
  }

  bool try_tuned(const Array& first, const Args&... args) const {
    const Tuned tuned = tuned_[index(first.device())];
    const AccessScope scope;
    return tuned != nullptr && !PortableOnly::active() && tuned(first, args...);
  }

  // These return a value so that a static initialiser can call them.

  bool set_plain(Device device, Plain plain) noexcept {
    plain_[index(device)] = plain;
    return true;
  }

  bool set_tuned(Device device, Tuned tuned) noexcept {
    tuned_[index(device)] = tuned;
    return true;
  }

 private:
  static constexpr size_t index(Device device) { return static_cast<size_t>(device); }

  const char* name_;
  std::array<Plain, 2> plain_{};
  std::array<Tuned, 2> tuned_{};
};

}  // namespace tapegrad::kernels

/// Defines a slot that a header in slots/ declares.
#define TAPEGRAD_SLOT(name) \
  constinit decltype(slots::name) slots::name { #name }
