#pragma once

#include <functional>
#include <memory>
#include <utility>
#include <vector>

#include "tapegrad/autograd/tensor.h"

namespace tapegrad {

struct GraphOptions {
  /// The sources that the function draws from besides default_random(). They outlive the graph.
  std::vector<Random*> randoms = {};
};

/// Runs a function, such as a whole training step, as one CUDA graph. Two calls run it as usual,
/// the third captures it, and later ones replay its kernels on new inputs with new random draws.
/// With inputs on the CPU, every call just runs it.
///
/// A replay runs none of the function's own code. So whatever changes between calls must be an
/// input or be written in place, as set_lr() does; and the function may neither read a tensor on
/// the host nor upload one. It is captured again when an input's shape changes, a tensor that it
/// uses is replaced or frozen, or a module changes its mode. A function whose numbers change from
/// call to call runs without a graph.
class Graph {
 public:
  using Function = std::function<std::vector<Tensor>(const std::vector<Tensor>& inputs)>;

  explicit Graph(Function function, const GraphOptions& options = {});
  Graph(Graph&& other) noexcept;
  Graph& operator=(Graph&& other) noexcept;
  ~Graph();

  /// Inputs and results may be undefined. A later call does not overwrite the results.
  std::vector<Tensor> operator()(const std::vector<Tensor>& inputs);

  /// How many calls have run as a graph.
  int64_t replays() const;
  /// Forgets the capture. Call it after a change that only the host knows of, such as a loss's
  /// weight.
  void reset();

 private:
  class State;

  State& state() const;

  std::unique_ptr<State> state_;
};

/// A Graph of a function from tensors to one tensor, which is called like the function itself:
///
///     auto step = tg::graphed([&](const tg::Tensor& images) { ...; return loss; });
///     for (const auto& batch : loader) loss = step(batch.images);
template <class... Tensors>
auto graphed(std::function<Tensor(Tensors...)> function, const GraphOptions& options = {}) {
  const auto on_list = [function](const std::vector<Tensor>& inputs) {
    return [&]<size_t... Index>(std::index_sequence<Index...> /*indices*/) {
      return std::vector{function(inputs[Index]...)};
    }(std::index_sequence_for<Tensors...>());
  };
  return [graph = std::shared_ptr(std::make_unique<Graph>(on_list, options))](Tensors... inputs) {
    return (*graph)({inputs...}).front();
  };
}

template <class F>
auto graphed(F function, const GraphOptions& options = {}) {
  return graphed(std::function(std::move(function)), options);
}

}  // namespace tapegrad
