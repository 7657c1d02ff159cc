#pragma once

#include <span>
#include <string_view>

#include "tapegrad/autograd/record.h"

// Where ops report to DetectNan and Profile.

namespace tapegrad {

/// Whether a DetectNan lives on this thread.
bool detecting_nan();
void require_no_nan(std::string_view op, std::span<const Tensor> results, Inputs inputs);
/// `what` begins the error.
void require_no_nan(const std::string& what, const Array& gradient);

/// Whether a Profile lives on this thread.
bool profiling();
/// Tells this thread's Profile, if there is one, that a forward op has ended.
void charge_op(std::string_view op);

}  // namespace tapegrad
