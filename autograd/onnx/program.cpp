#include "autograd/onnx/program.h"

#include <algorithm>
#include <set>
#include <tuple>

#include "core/check.h"
#include "io/file.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::onnx {
namespace {

using Kind = Node::Kind;

std::string_view bits_of(const Array& array) { return array ? io::bytes_of("ONNX", array) : ""; }

/// Turns a program into a graph, in which values have names and loops have bodies.
class Assembler {
 public:
  Assembler(const Program& program, io::OnnxGraph& graph) : program_(program), graph_(graph) {
    for (const auto* ports : {&graph.inputs, &graph.outputs}) {
      for (const io::OnnxPort& port : *ports) {
        require(!port.name.empty() && taken_.insert(port.name).second,
                "save_onnx: each input and output needs a name of its own, but one is \"{}\"",
                io::escaped(port.name));
      }
    }
    for (const Node& node : program.nodes) add(node);
    give(program.outputs, graph_);
  }

 private:
  void add(const Node& node) {
    std::vector<std::string>& results = names_.emplace_back();
    for (int i = 0; i < node.results; ++i) {
      results.push_back(node.kind == Kind::inputs ? graph_.inputs[i].name : fresh(node.type));
    }
    std::shared_ptr<io::OnnxGraph> body;
    for (const Value& input : node.inputs) {
      if (input.node >= 0 && bodies_[input.node]) body = bodies_[input.node];
    }
    if (node.array) graph_.constants[results[0]] = node.array;
    if (node.kind == Kind::op) {
      (body ? *body : graph_)
          .nodes.push_back({node.type, names_of(node.inputs), results, node.attributes});
    } else if (node.kind == Kind::loop_start) {
      body = std::make_shared<io::OnnxGraph>();
      for (const std::string& name : results) body->inputs.push_back({name});
    } else if (node.kind == Kind::loop_end) {
      add_scan(node, results, std::exchange(body, nullptr));
    }
    bodies_.push_back(body);
  }

  /// A Scan gives the last state, and then what its body gives beyond the state, stacked.
  void add_scan(const Node& end, std::vector<std::string> results,
                const std::shared_ptr<io::OnnxGraph>& body) {
    const Node& start = program_.nodes[end.inputs.front().node];
    Values twice;
    for (int i = 0; i < 2 * end.results; ++i) {
      twice.push_back(end.inputs[1 + (i % end.results)]);
      body->outputs.push_back({fresh("step")});
      if (i < end.results) results.insert(results.begin(), fresh("last"));
    }
    give(twice, *body);
    graph_.nodes.push_back({"Scan",
                            names_of(start.inputs),
                            results,
                            {{"body", body}, {"num_scan_inputs", start.results - end.results}}});
  }

  void give(const Values& values, io::OnnxGraph& graph) const {
    for (size_t i = 0; i < values.size(); ++i) {
      graph.nodes.push_back({"Identity", names_of({values[i]}), {graph.outputs[i].name}});
    }
  }

  std::string fresh(const std::string& wish) {
    std::string name = wish;
    while (name.empty() || !taken_.insert(name).second) name = text("{}_{}", wish, ++count_);
    return name;
  }

  std::vector<std::string> names_of(const Values& values) const {
    std::vector<std::string> names(values.size());
    std::ranges::transform(values, names.begin(), [&](const Value& value) {
      return value.node < 0 ? "" : names_[value.node][value.result];
    });
    return names;
  }

  const Program& program_;
  io::OnnxGraph& graph_;
  /// For each node so far, its results and the loop that it is in.
  std::vector<std::vector<std::string>> names_;
  std::vector<std::shared_ptr<io::OnnxGraph>> bodies_;
  std::set<std::string> taken_;
  int64_t count_ = 0;
};

}  // namespace

Values Renaming::operator()(Values values) const {
  for (Value& value : values) value.node = value.node < 0 ? value.node : at(value.node);
  return values;
}

bool same_bits(const Array& a, const Array& b) {
  return a.shape() == b.shape() && a.dtype() == b.dtype() && bits_of(a) == bits_of(b);
}

Value Program::add(Node node) {
  if (node.origin.empty()) node.origin = origin;
  nodes.push_back(std::move(node));
  return {static_cast<int>(nodes.size()) - 1};
}

Value Program::constant(const Array& array, const std::string& name) {
  const Array copy =
      Array::empty(array.shape(), is_floating(array.dtype()) ? float32 : array.dtype());
  kernels::copy(kernels::to(array, cpu), copy);
  return add({.kind = Kind::constant, .type = name, .array = copy});
}

Value Program::number(double value, Dtype dtype) {
  const Array scalar = Array::empty({}, dtype);
  kernels::fill(scalar, value);
  return constant(scalar);
}

Value Program::sizes(const std::vector<int64_t>& values, Kind kind) {
  const Array list = Array::empty({std::ssize(values)}, int64);
  std::ranges::copy(values, list.data<int64_t>());
  return add({.kind = kind, .array = list});
}

Program Program::pruned() const {
  std::vector<bool> is_needed(nodes.size());
  const auto need = [&](const Values& values) {
    for (const Value& value : values) {
      if (value.node >= 0) is_needed[value.node] = true;
    }
  };
  need(outputs);
  for (size_t i = nodes.size(); i-- > 0;) {
    if (is_needed[i]) need(nodes[i].inputs);
  }
  Program result;
  Renaming renamed(nodes.size());
  for (size_t i = 0; i < nodes.size(); ++i) {
    if (!is_needed[i] && nodes[i].kind != Kind::inputs) continue;
    renamed[i] = result.add(nodes[i]).node;
    result.nodes.back().inputs = renamed(nodes[i].inputs);
  }
  result.outputs = renamed(outputs);
  return result;
}

Program Program::deduplicated() const {
  Program result;
  Renaming renamed;
  std::map<std::tuple<std::string, Values, io::OnnxAttributes>, int> ops;
  std::map<std::tuple<Dtype, std::vector<int64_t>, std::string_view>, int> constants;
  for (Node node : nodes) {
    node.inputs = renamed(node.inputs);
    const int next = static_cast<int>(result.nodes.size());
    int place = next;
    if (const Array& array = node.array) {
      place = constants.try_emplace({array.dtype(), listed(array.shape()), bits_of(array)}, next)
                  .first->second;
    } else if (node.kind == Kind::op) {
      place = ops.try_emplace({node.type, node.inputs, node.attributes}, next).first->second;
    }
    if (place == next) result.add(std::move(node));
    renamed.push_back(place);
  }
  result.outputs = renamed(outputs);
  return result;
}

io::OnnxGraph Program::graph(std::vector<io::OnnxPort> inputs,
                             std::vector<io::OnnxPort> outputs) const {
  io::OnnxGraph result = {.inputs = std::move(inputs), .outputs = std::move(outputs)};
  const Assembler assembler(*this, result);
  return result;
}

}  // namespace tapegrad::onnx
