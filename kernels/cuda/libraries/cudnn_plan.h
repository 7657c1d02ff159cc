#pragma once

#include <array>
#include <compare>
#include <memory>
#include <string>
#include <vector>

#include "tapegrad/core/array.h"

namespace tapegrad::kernels::gpu {

/// The arrays of a convolution. The number is also the one by which cuDNN knows it.
enum Role : uint8_t { x_role, weight_role, y_role, residual_role, bias_role, role_count };

/// A convolution of dense channels-last arrays of one type, with two or three spatial dimensions.
struct ConvProblem {
  /// Which of x, the weight and y is computed from the other two.
  Role result = y_role;
  Dtype dtype = float32;
  /// By role. Only y can have a residual or a bias added to it; their sizes are else empty.
  std::array<std::vector<int64_t>, role_count> sizes = {};
  std::vector<int64_t> padding = {};
  std::vector<int64_t> stride = {};
  std::vector<int64_t> dilation = {};
  /// Whether the result is added to what its array holds.
  bool adds = false;
  bool relu = false;

  auto operator<=>(const ConvProblem&) const = default;
};

/// The engines that cuDNN's heuristics offer for a problem, best first, as far as they are
/// deterministic, keep the problem's precision, and need no compiling. It uses the first that
/// works.
class ConvPlan {
 public:
  explicit ConvPlan(ConvProblem problem);

  /// Why cuDNN does not take the problem, or nothing if it does.
  const std::string& refusal() const { return refusal_; }

  /// The arrays go by role, and start on 16 bytes. Returns false, having written nothing, if every
  /// engine refuses to run after all.
  bool run(const std::array<Array, role_count>& arrays);

 private:
  /// Moves on to the next engine that cuDNN can make a plan with. Returns whether there is one.
  bool advance();

  ConvProblem problem_;
  std::shared_ptr<void> plan_;
  int64_t workspace_bytes_ = 0;
  int offers_used_ = 0;
  std::string refusal_;
};

}  // namespace tapegrad::kernels::gpu
