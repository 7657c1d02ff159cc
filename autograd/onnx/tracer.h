#pragma once

#include <any>
#include <tuple>
#include <unordered_map>

#include "autograd/onnx/program.h"
#include "tapegrad/autograd/onnx.h"
#include "tapegrad/autograd/tangent.h"

namespace tapegrad::onnx {

/// Hears every op of one run of a function, and writes it down as ONNX nodes. A tensor that no op
/// has made is a constant.
class Tracer : public Program {
 public:
  /// The program of one run, and the run's results.
  static std::pair<Program, std::vector<Tensor>> run(const TensorFunction& function,
                                                     const std::vector<Tensor>& inputs);
  /// That of this thread, or null.
  static Tracer* current();

  /// An op calls this just before record(), with all but its tensors.
  template <class... Arguments>
  static void note_arguments(const Arguments&... arguments) {
    if (Tracer* tracer = current()) tracer->arguments_ = std::tuple(arguments...);
  }
  void note_op(std::string_view op, std::span<const Tensor> results, Inputs inputs,
               const Tangent::Unfused& unfused = {});
  /// Fails if x follows from the inputs, since no graph can do this to it.
  static void refuse(std::string_view op, const Tensor& x, const char* deed);

  /// The state after each step along the sequences' first dimension. A graph can loop where a trace
  /// cannot, so only the first step is run, and the results are right in nothing but their shapes.
  std::vector<Tensor> loop(const std::vector<Tensor>& state, const std::vector<Tensor>& sequences,
                           const std::function<std::vector<Tensor>(Inputs, Inputs)>& step);

  Value value_of(const Tensor& x);
  Values values_of(Inputs tensors);

 private:
  struct Binding {
    /// Keeps the address from being used again.
    std::weak_ptr<Variable> variable;
    Value value;
    uint64_t version = 0;
  };

  void bind(std::span<const Tensor> tensors, const Values& values);
  void bind(std::span<const Tensor> tensors, Node node);
  bool follows_inputs(const Tensor& x);

  std::unordered_map<const Variable*, Binding> bindings_;
  /// For the nodes that have been looked at.
  std::vector<bool> follows_inputs_;
  std::any arguments_;
};

/// One op as it was called.
struct Call {
  template <class... Arguments>
  const std::tuple<Arguments...>& arguments() const {
    return std::any_cast<const std::tuple<Arguments...>&>(given);
  }
  template <class Argument>
  const Argument& argument() const {
    return std::get<0>(arguments<Argument>());
  }
  /// The value of an input.
  Value operator[](size_t input) const { return to.value_of(in[input]); }

  Tracer& to;
  Inputs in;
  /// Its first result.
  const Tensor& y;
  std::any given;
};

/// What gives an op's results. Some add nodes, and the others run simpler ops.
using Mapping = std::function<Values(const Call& op)>;
using Mappings = std::map<std::string, Mapping, std::less<>>;

Values elementwise_nodes(const Call& op);
Mappings node_mappings();
Mappings expansions();

}  // namespace tapegrad::onnx
