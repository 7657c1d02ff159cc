#include "io/onnx.h"

#include <onnx/checker.h>
#include <onnx/onnx_pb.h>

#include <limits>

#include "core/check.h"

namespace tapegrad::io {
namespace {

using ::onnx::AttributeProto;
using ::onnx::TensorProto;

TensorProto::DataType type_of(Dtype dtype) {
  if (is_floating(dtype)) return TensorProto::FLOAT;
  return dtype == int64 ? TensorProto::INT64 : TensorProto::UINT8;
}

enum class Shapes : uint8_t { declared, inferred };

void encode(const OnnxGraph& graph, Shapes shapes, ::onnx::GraphProto& proto);

struct AttributeEncoder {
  void operator()(int64_t value) const { typed(AttributeProto::INT).set_i(value); }
  void operator()(double value) const {
    typed(AttributeProto::FLOAT).set_f(static_cast<float>(value));
  }
  void operator()(const std::string& value) const { typed(AttributeProto::STRING).set_s(value); }
  void operator()(const std::vector<int64_t>& values) const {
    typed(AttributeProto::INTS).mutable_ints()->Add(values.begin(), values.end());
  }
  void operator()(Dtype dtype) const { typed(AttributeProto::INT).set_i(type_of(dtype)); }
  void operator()(const std::shared_ptr<OnnxGraph>& body) const {
    encode(*body, Shapes::inferred, *typed(AttributeProto::GRAPH).mutable_g());
  }

  AttributeProto& typed(AttributeProto::AttributeType type) const {
    proto->set_type(type);
    return *proto;
  }

  AttributeProto* proto;
};

void encode(const OnnxNode& node, ::onnx::NodeProto& proto) {
  proto.set_op_type(node.type);
  for (const std::string& input : node.inputs) proto.add_input(input);
  for (const std::string& output : node.outputs) proto.add_output(output);
  for (const auto& [name, value] : node.attributes) {
    AttributeProto* attribute = proto.add_attribute();
    attribute->set_name(name);
    std::visit(AttributeEncoder{attribute}, value);
  }
}

void encode(const OnnxPort& port, Shapes shapes, ::onnx::ValueInfoProto& proto) {
  proto.set_name(port.name);
  auto* type = proto.mutable_type()->mutable_tensor_type();
  type->set_elem_type(type_of(port.dtype));
  if (shapes == Shapes::inferred) return;
  auto* shape = type->mutable_shape();
  for (const auto& size : port.shape) {
    auto* dim = shape->add_dim();
    if (const auto* number = std::get_if<int64_t>(&size)) {
      dim->set_dim_value(*number);
    } else if (const auto& name = std::get<std::string>(size); !name.empty()) {
      dim->set_dim_param(name);
    }
  }
}

void encode(const OnnxGraph& graph, Shapes shapes, ::onnx::GraphProto& proto) {
  proto.set_name(graph.outputs.front().name);
  for (const OnnxPort& input : graph.inputs) encode(input, shapes, *proto.add_input());
  for (const OnnxPort& output : graph.outputs) encode(output, shapes, *proto.add_output());
  for (const OnnxNode& node : graph.nodes) encode(node, *proto.add_node());
  for (const auto& [name, array] : graph.constants) {
    TensorProto* tensor = proto.add_initializer();
    tensor->set_name(name);
    tensor->set_data_type(type_of(array.dtype()));
    tensor->mutable_dims()->Add(array.shape().begin(), array.shape().end());
    tensor->set_raw_data(array.bytes_to_read(), array.numel() * size_of(array.dtype()));
  }
}

}  // namespace

void tapegrad_encode_onnx(const OnnxGraph& graph,
                          const std::map<std::string, std::string>& metadata, std::string& bytes) {
  ::onnx::ModelProto model;
  // The oldest that goes with the opset, so that old runtimes read it whatever built this.
  model.set_ir_version(8);
  model.set_producer_name("tapegrad");
  model.add_opset_import()->set_version(onnx_opset);
  encode(graph, Shapes::declared, *model.mutable_graph());
  for (const auto& [key, value] : metadata) {
    auto* entry = model.add_metadata_props();
    entry->set_key(key);
    entry->set_value(value);
  }
  require(model.ByteSizeLong() <= std::numeric_limits<int>::max(),
          "save_onnx: a file holds at most 2 GB, but this one would take {} bytes",
          model.ByteSizeLong());
  try {
    ::onnx::checker::check_model(model);
  } catch (const ::onnx::checker::ValidationError& error) {
    fail("save_onnx: {}", error.what());
  }
  bytes = model.SerializeAsString();
}

}  // namespace tapegrad::io
