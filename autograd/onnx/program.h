#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/onnx.h"

namespace tapegrad::onnx {

/// One result of a node. By default it is absent.
struct Value {
  int node = -1;
  int result = 0;

  auto operator<=>(const Value&) const = default;
};

using Values = std::vector<Value>;

struct Node {
  enum class Kind : uint8_t {
    op,
    /// The graph's inputs, as its results.
    inputs,
    constant,
    /// A constant list that may follow the inputs' sizes, and one that a Reshape takes.
    sizes,
    shape,
    /// What a loop's body is given. Whatever depends on it is in that body.
    loop_start,
    /// It takes the loop's start and its next state, and gives the state after each step.
    loop_end,
    unmapped,
  };

  Kind kind = Kind::op;
  /// As in "Conv", or the name of a constant that is a parameter.
  std::string type = {};
  Values inputs = {};
  io::OnnxAttributes attributes = {};
  int results = 1;
  Array array = {};
  /// The op that it comes from, for errors.
  std::string origin = {};
};

/// ONNX nodes, each after those that it reads.
struct Program {
  Value add(Node node);
  Value add(const std::string& type, Values inputs, io::OnnxAttributes attributes = {}) {
    return add({.type = type, .inputs = std::move(inputs), .attributes = std::move(attributes)});
  }
  /// Takes a copy, in float32 if it holds floats.
  Value constant(const Array& array, const std::string& name = "");
  Value number(double value, Dtype dtype = float32);
  Value sizes(const std::vector<int64_t>& values, Node::Kind kind = Node::Kind::sizes);

  /// With only the nodes that the outputs need.
  Program pruned() const;
  /// With each computation and each constant once, as when a network runs at every step.
  Program deduplicated() const;
  io::OnnxGraph graph(std::vector<io::OnnxPort> inputs, std::vector<io::OnnxPort> outputs) const;

  std::vector<Node> nodes = {};
  Values outputs = {};
  /// That of the nodes that are added.
  std::string origin = {};
};

/// What the values of one program have become in another.
struct Renaming : std::vector<int> {
  using vector::vector;
  Values operator()(Values values) const;
};

/// Whether two row-major arrays have the same shape and bits.
bool same_bits(const Array& a, const Array& b);

inline std::vector<int64_t> listed(const Shape& shape) { return {shape.begin(), shape.end()}; }

}  // namespace tapegrad::onnx
