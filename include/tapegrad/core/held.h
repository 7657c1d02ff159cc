#pragma once

#include <utility>

#include "tapegrad/core/error.h"

namespace tapegrad {

/// The smart pointer in which an object keeps its insides. Using an object that was moved from is
/// then an Error, and not a crash.
template <class Pointer>
class Held {
 public:
  Held() = default;
  template <class Other>
    requires requires { typename Other::element_type; }
  Held(Other pointer) : pointer_(std::move(pointer)) {}

  auto& operator*() const {
    if (!pointer_) throw Error("this object was moved away; use the one that it was moved to");
    return *pointer_;
  }
  auto* operator->() const { return &**this; }

 private:
  Pointer pointer_;
};

}  // namespace tapegrad
