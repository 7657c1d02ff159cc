#pragma once

// What an op is written with, be it built in or a user's own.

#include <functional>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "tapegrad/autograd/tangent.h"
#include "tapegrad/core/random.h"
#include "tapegrad/kernels/gradient.h"

namespace tapegrad {

class Segment;

/// An array that a backward closure keeps. Reading it is an error if it was written since.
class Saved {
 public:
  Saved() = default;
  explicit Saved(const Array& array);

  const Array& operator*() const;
  const Array* operator->() const { return &**this; }

 private:
  // Inside checkpoint() the array is left out, and fetched from the segment when first read.
  mutable Array array_;
  mutable uint64_t version_ = 0;
  mutable std::shared_ptr<Segment> segment_;
  size_t position_ = 0;
};

inline Saved save(const Array& array) { return Saved(array); }
inline Saved save(const Tensor& tensor) { return Saved(tensor.array()); }

/// Where a backward closure puts the gradient of each of its op's inputs. It must give every
/// wanted one, in any of the three ways.
class Gradients {
 public:
  Gradients() = default;
  Gradients(const Gradients&) = delete;
  Gradients& operator=(const Gradients&) = delete;
  virtual ~Gradients() = default;

  virtual bool wanted(size_t input) const = 0;
  /// For a kernel that can overwrite or add. It is absent if the gradient is not wanted.
  virtual Gradient operator[](size_t input) = 0;
  /// For a kernel that only adds. It is absent if the gradient is not wanted.
  virtual Array accumulator(size_t input) = 0;
  /// Hands over a gradient that already exists, such as a view of dy. It is never written to
  /// while anyone else holds it.
  virtual void pass(size_t input, const Array& gradient) = 0;
};

using Backward = std::function<void(const Array& dy, Gradients& dx)>;
/// There is one dy for each result: zeros if the loss does not use it, absent if it holds integers.
using BackwardOfSeveral = std::function<void(std::span<const Array> dy, Gradients& dx)>;

/// Makes `y` a tensor, and records the op if a tape is recording and an input needs a gradient. If
/// `backward` is null, a backward through the op is an error. Without a `tangent`, so is a gradient
/// with `create_graph`.
Tensor record(std::string_view op, Array y, Inputs inputs, Backward backward, Tangent tangent = {});
std::vector<Tensor> record(std::string_view op, std::vector<Array> results, Inputs inputs,
                           BackwardOfSeveral backward, Tangent tangent = {});

/// Whether an op on x would be recorded now, for ops that save less when it is not.
bool needs_grad(const Tensor& x);

/// The next draw of `random`. When checkpoint() reruns an op, it is the draw of the first run.
Draw next_draw(Random& random = default_random());

/// Whether checkpoint() is rerunning this code, which must then leave buffers as they are.
bool is_rerun();

}  // namespace tapegrad
