#include "autograd/onnx/tracer.h"

#include <algorithm>

#include "autograd/recording.h"
#include "autograd/scoped_value.h"
#include "core/check.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::onnx {
namespace {

thread_local Tracer* tracing = nullptr;

Mapping mapping_of(std::string_view op, const std::any& arguments) {
  static const Mappings table = [] {
    Mappings all = node_mappings();
    all.merge(expansions());
    return all;
  }();
  if (arguments.type() == typeid(std::tuple<kernels::Elementwise>)) return elementwise_nodes;
  const auto found = table.find(op);
  return found != table.end() ? found->second : nullptr;
}

std::string labelled(std::string_view op) {
  return Record{.op = std::string(op), .module = std::string(running_module())}.label();
}

}  // namespace

Tracer* Tracer::current() { return tracing; }

std::pair<Program, std::vector<Tensor>> Tracer::run(const TensorFunction& function,
                                                    const std::vector<Tensor>& inputs) {
  Tracer tracer;
  const ScopedValue scope(tracing, &tracer);
  const NoGrad no_grad;
  tracer.bind(inputs, Node{.kind = Node::Kind::inputs});
  std::vector<Tensor> results = function(inputs);
  require(std::ranges::all_of(results, &Tensor::defined), "save_onnx: a result is undefined");
  tracer.origin = "a result";
  tracer.outputs = tracer.values_of(results);
  Program program = tracer.pruned();
  for (const Node& node : program.nodes) {
    require(node.kind != Node::Kind::unmapped, "save_onnx: {} has no mapping to ONNX", node.origin);
  }
  return {std::move(program), std::move(results)};
}

void Tracer::note_op(std::string_view op, std::span<const Tensor> results, Inputs inputs,
                     const Tangent::Unfused& unfused) {
  const Call call = {*this, inputs, results.front(), std::exchange(arguments_, {})};
  // The ops of an expansion are known to the user by the one that it stands for.
  const ScopedValue scope(origin, origin.empty() ? labelled(op) : origin);
  Values values;
  try {
    if (const Mapping mapping = mapping_of(op, call.given)) values = mapping(call);
  } catch (const std::bad_any_cast&) {
    values.clear();  // It is a user's op with the name of a built-in one.
  }
  if (values.empty() && unfused) values = values_of(unfused(inputs));
  if (!values.empty()) {
    require(values.size() == results.size(), "save_onnx: {} has {} results, but unfused {}", origin,
            results.size(), values.size());
    bind(results, values);
  } else if (std::ranges::any_of(inputs, [&](const Tensor& x) { return follows_inputs(x); })) {
    bind(results, Node{.kind = Node::Kind::unmapped, .inputs = values_of(inputs)});
  }
}

void Tracer::refuse(std::string_view op, const Tensor& x, const char* deed) {
  if (tracing == nullptr || !tracing->follows_inputs(x)) return;
  fail("save_onnx: {} has no mapping to ONNX, since it {} a tensor that follows from the inputs",
       labelled(op), deed);
}

std::vector<Tensor> Tracer::loop(const std::vector<Tensor>& state,
                                 const std::vector<Tensor>& sequences,
                                 const std::function<std::vector<Tensor>(Inputs, Inputs)>& step) {
  Node start = {.kind = Node::Kind::loop_start, .inputs = values_of(state)};
  std::vector<Tensor> given;
  given.reserve(state.size() + sequences.size());
  for (const Tensor& part : state) given.emplace_back(part.array());
  for (const Tensor& sequence : sequences) {
    start.inputs.push_back(value_of(sequence));
    given.emplace_back(sequence.array().select(0, 0));
  }
  bind(given, start);
  const auto entries = given.begin() + std::ssize(state);
  std::vector<Tensor> next =
      step(std::vector(given.begin(), entries), std::vector(entries, given.end()));
  Node end = {.kind = Node::Kind::loop_end, .inputs = values_of(next)};
  end.inputs.insert(end.inputs.begin(), value_of(given.front()));
  for (Tensor& part : next) {
    Shape stacked = part.shape();
    stacked.insert(0, sequences.front().size(0));
    part = Tensor(part.array().expand(stacked));
  }
  bind(next, end);
  return next;
}

Value Tracer::value_of(const Tensor& x) {
  if (!x.defined()) return {};
  const auto found = bindings_.find(x.variable().get());
  if (found != bindings_.end() &&
      (found->second.version == x.array().version() || follows_inputs(x))) {
    return found->second.value;
  }
  const Value value = constant(x.array(), x.name());
  bind({&x, 1}, Values{value});
  return value;
}

Values Tracer::values_of(Inputs tensors) {
  Values values(tensors.size());
  std::ranges::transform(tensors, values.begin(), [&](const Tensor& x) { return value_of(x); });
  return values;
}

void Tracer::bind(std::span<const Tensor> tensors, const Values& values) {
  for (size_t i = 0; i < tensors.size(); ++i) {
    const Tensor& x = tensors[i];
    bindings_[x.variable().get()] = {x.variable(), values[i], x.array().version()};
  }
}

void Tracer::bind(std::span<const Tensor> tensors, Node node) {
  node.results = static_cast<int>(tensors.size());
  Values values(tensors.size(), add(std::move(node)));
  for (int i = 0; Value & value : values) value.result = i++;
  bind(tensors, values);
}

bool Tracer::follows_inputs(const Tensor& x) {
  const auto follows = [&](const Value& value) {
    return value.node >= 0 && follows_inputs_[value.node];
  };
  for (const Node& node : std::span(nodes).subspan(follows_inputs_.size())) {
    follows_inputs_.push_back(node.kind == Node::Kind::inputs ||
                              std::ranges::any_of(node.inputs, follows));
  }
  const auto found = bindings_.find(x.variable().get());
  return found != bindings_.end() && follows(found->second.value);
}

}  // namespace tapegrad::onnx
