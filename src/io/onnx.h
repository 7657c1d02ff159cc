#pragma once

#include <map>
#include <memory>
#include <string>
#include <variant>
#include <vector>

#include "tapegrad/core/array.h"

// An ONNX model as plain data, so that only libtapegrad_onnx.so has to load protobuf.

namespace tapegrad::io {

inline constexpr int64_t onnx_opset = 17;

struct OnnxGraph;

using OnnxAttributes =
    std::map<std::string, std::variant<int64_t, double, std::string, std::vector<int64_t>, Dtype,
                                       std::shared_ptr<OnnxGraph>>>;

struct OnnxNode {
  std::string type = {};
  /// An optional one that is left out is "".
  std::vector<std::string> inputs = {};
  std::vector<std::string> outputs = {};
  OnnxAttributes attributes = {};
};

/// An input or an output of a graph.
struct OnnxPort {
  std::string name = {};
  Dtype dtype = float32;
  /// A dimension has a size or a name, which may be "".
  std::vector<std::variant<int64_t, std::string>> shape = {};
};

struct OnnxGraph {
  std::vector<OnnxPort> inputs = {};
  std::vector<OnnxPort> outputs = {};
  std::vector<OnnxNode> nodes = {};
  /// Row-major, and float32, int64 or uint8.
  std::map<std::string, Array> constants = {};
};

/// Sets `bytes` to those of a file, or throws an Error if ONNX's checker rejects the graph.
extern "C" void tapegrad_encode_onnx(const OnnxGraph& graph,
                                     const std::map<std::string, std::string>& metadata,
                                     std::string& bytes);

}  // namespace tapegrad::io
