#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

struct Recording;

struct BackwardOptions {
  /// The gradient that flows into the loss. Without it, the loss must have one element.
  Tensor gradient = {};
  /// The only leaves to compute gradients for. If empty, all are.
  std::vector<Tensor> inputs = {};
  /// Keeps the records, so that another backward can pass through them.
  bool retain = false;
};

struct GradOptions {
  Tensor gradient = {};
  bool retain = false;
  /// Records how the gradients were computed, so that a loss can be made of them. It retains too.
  bool create_graph = false;
};

/// While a Tape lives, the ops on its thread whose inputs need a gradient are recorded. Tapes
/// nest, and the innermost records. A backward that would have to pass through what another tape
/// or thread has computed meanwhile is an error.
class Tape {
 public:
  [[nodiscard]] Tape();
  Tape(const Tape&) = delete;
  Tape& operator=(const Tape&) = delete;
  ~Tape();

  /// Adds the gradient of `loss` to each leaf that it depends on, and frees the records it passes.
  void backward(const Tensor& loss, const BackwardOptions& options = {});

  /// The gradients of y by `inputs`, which are leaves or recorded tensors. No leaf is changed. An
  /// input that y does not depend on gets zeros. Without `create_graph`, a backward through the
  /// results is an error, unless they are detached.
  std::vector<Tensor> grad(const Tensor& y, const std::vector<Tensor>& inputs,
                           const GradOptions& options = {});

  /// How many ops have been recorded.
  int64_t size() const;

 private:
  std::unique_ptr<Recording> recording_;
};

struct ValueAndGrad {
  Tensor value = {};
  Tensor grad = {};
};

/// function(x), and the gradient of its sum by x, which need not require one. Where a tape is
/// recording, a loss can be made of both. Elsewhere, as in evaluation or sampling, they are plain.
ValueAndGrad value_and_grad(const std::function<Tensor(const Tensor&)>& function, const Tensor& x);

/// Pauses this thread's innermost tape while it lives, and makes what the thread computes a
/// constant for the tapes that are open. A tape that starts later does record.
class NoGrad {
 public:
  [[nodiscard]] NoGrad();
  NoGrad(const NoGrad&) = delete;
  NoGrad& operator=(const NoGrad&) = delete;
  ~NoGrad();

 private:
  uint64_t tape_ = 0;
};

}  // namespace tapegrad
