#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

/// A dimension whose size is left open. Those of one name have one size.
struct FreeDim {
  int dim = 0;
  std::string name = "batch";
  /// What the size must be a multiple of, as behind a stride.
  int64_t multiple = 1;
  /// The graph is checked at this size or above. 0 is a few for "batch", and for any other about
  /// 1,000, or 130 if there are several.
  int64_t checked_at = 0;
};

struct OnnxInput {
  std::string name = {};
  /// It gives the dtype, the shape, and the range that values lie in.
  Tensor example = {};
  std::vector<FreeDim> free = {FreeDim()};
};

struct OnnxOptions {
  /// A name for each result.
  std::vector<std::string> outputs = {"output"};
  std::map<std::string, std::string> metadata = {};
};

using TensorFunction = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

/// Writes the ops that `function` runs as an ONNX graph. It is run a few times, at several sizes,
/// and must run the same ops each time. Whatever the graph could not repeat is an error.
void save_onnx(const std::string& path, const TensorFunction& function,
               const std::vector<OnnxInput>& inputs, const OnnxOptions& options = {});

/// The same from "input" to "output", for any batch size. For a module, pass `std::cref(module)`.
void save_onnx(const std::string& path, const std::function<Tensor(const Tensor&)>& function,
               const Tensor& example);

}  // namespace tapegrad
