// The ops that ONNX has, or nearly has. expansions.cpp builds the others from them.

#include <algorithm>
#include <array>
#include <numeric>

#include "autograd/onnx/tracer.h"
#include "core/check.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/kernels/recurrent.h"
#include "tapegrad/kernels/resample.h"
#include "tapegrad/kernels/shape.h"
#include "tapegrad/kernels/sort.h"

namespace tapegrad::onnx {
namespace {

Value reshaped(Program& to, Value x, const Shape& shape) {
  const Value sizes = to.sizes(listed(shape), Node::Kind::shape);
  if (shape.numel() > 0) return to.add("Reshape", {x, sizes});
  return to.add("Reshape", {x, sizes}, {{"allowzero", 1}});
}

Value sliced(Program& to, Value x, const kernels::Slice& range) {
  return to.add("Slice", {x, to.sizes({range.start}), to.sizes({range.stop}), to.sizes({range.dim}),
                          to.sizes({range.step})});
}

Value converted(Program& to, Value x, Dtype dtype) { return to.add("Cast", {x}, {{"to", dtype}}); }

/// One value for each spatial dimension of x, and that `times` over.
std::vector<int64_t> spatial(const Dims& values, const Tensor& x, int times = 1) {
  std::vector<int64_t> all(static_cast<size_t>(times) * (x.dim() - 2));
  for (int64_t i = 0; i < std::ssize(all); ++i) all[i] = values[i % values.size()];
  return all;
}

/// ONNX has no empty list for "all of them".
std::vector<int64_t> axes_of(const Dims& dims, const Tensor& x) {
  return listed(dims.empty() ? row_major(x.dim()) : Shape(dims));
}

Values same_values(const Call& op) { return {op[0]}; }
Values reshape_nodes(const Call& op) { return {reshaped(op.to, op[0], op.y.shape())}; }

Values conversion_nodes(const Call& op) {
  const Dtype dtype = op.y.dtype();
  if (dtype == op.in[0].dtype() || (is_floating(dtype) && is_floating(op.in[0].dtype())))
    return {op[0]};
  if (dtype != uint8) return {converted(op.to, op[0], dtype)};
  const Value floats = converted(op.to, op[0], float32);
  return {converted(op.to, op.to.add("Clip", {floats, op.to.number(0), op.to.number(255)}), uint8)};
}

Values permuted(const Call& op, Shape order) {
  for (int64_t& dim : order) dim = checked_dim("permute", dim, order.size());
  return {order.empty() ? op[0] : op.to.add("Transpose", {op[0]}, {{"perm", listed(order)}})};
}

Values transpose_nodes(const Call& op) {
  const auto [a, b] = op.arguments<int, int>();
  Shape order = row_major(op.y.dim());
  std::swap(order[checked_dim("transpose", a, order.size())],
            order[checked_dim("transpose", b, order.size())]);
  return permuted(op, order);
}

Values slice_nodes(const Call& op) {
  const auto& range = op.argument<kernels::Slice>();
  const Value part = sliced(op.to, op[0], range);
  if (op.y.dim() == op.in[0].dim()) return {part};
  return {op.to.add("Squeeze", {part, op.to.sizes({range.dim})})};
}

Values split_nodes(const Call& op) {
  const auto& [sizes, dim] = op.arguments<std::vector<int64_t>, int>();
  Values parts;
  for (int64_t start = 0; const int64_t size : sizes) {
    parts.push_back(sliced(op.to, op[0], {dim, start, start + size}));
    start += size;
  }
  return parts;
}

Values flip_nodes(const Call& op) {
  Value x = op[0];
  for (const int64_t dim : axes_of(op.argument<Dims>(), op.y)) {
    x = sliced(op.to, x, {static_cast<int>(dim), -1, INT64_MIN, -1});
  }
  return {x};
}

Values pad_nodes(const Call& op) {
  const auto& [amounts, mode, value] = op.arguments<Shape, PadMode, double>();
  const Tensor& x = op.in[0];
  if (mode != PadMode::constant && (mode == PadMode::circular || std::ranges::min(amounts) < 0)) {
    Tensor y = x;
    for (int64_t i = 0; i < amounts.size(); i += 2) {
      const auto dim = static_cast<int>(-1 - (i / 2));
      const Array places = kernels::pad(arange(x.size(dim), {.device = x.device()}).array(),
                                        {amounts[i], amounts[i + 1]}, mode);
      y = index_select(y, dim, Tensor(places));
    }
    return op.to.values_of({y});
  }
  std::vector<int64_t> pads(2 * static_cast<size_t>(x.dim()));
  for (int i = 0; i < amounts.size(); ++i)
    pads[((1 + (i % 2)) * x.dim()) - 1 - (i / 2)] = amounts[i];
  const char* name = std::array{"constant", "reflect", "edge"}.at(static_cast<size_t>(mode));
  return {op.to.add("Pad", {op[0], op.to.sizes(pads), op.to.number(value, x.dtype())},
                    {{"mode", name}})};
}

Values where_nodes(const Call& op) {
  const Value is_set =
      op.to.add("Greater", {converted(op.to, op[2], int64), op.to.number(0, int64)});
  return {op.to.add("Where", {is_set, op[0], op[1]})};
}

Values linear_nodes(const Call& op) {
  const Value product = op.to.add("MatMul", {op[0], op.to.add("Transpose", {op[1]})});
  return {op.in[2].defined() ? op.to.add("Add", {product, op[2]}) : product};
}

template <class Options>
Values conv_nodes(const Call& op) {
  const auto& options = op.argument<Options>();
  io::OnnxAttributes attributes = {{"strides", spatial(options.stride, op.y)},
                                   {"pads", spatial(options.padding, op.y, 2)},
                                   {"dilations", spatial(options.dilation, op.y)},
                                   {"group", options.groups}};
  const Values inputs = op.in[2].defined() ? op.to.values_of(op.in) : Values{op[0], op[1]};
  if constexpr (std::is_same_v<Options, ConvOptions>) {
    const Value y = op.to.add("Conv", inputs, attributes);
    return {options.relu ? op.to.add("Relu", {y}) : y};
  } else {
    attributes["output_padding"] = spatial(options.output_padding, op.y);
    return {op.to.add("ConvTranspose", inputs, attributes)};
  }
}

template <class Options>
Values pool_nodes(const Call& op) {
  const auto& [kernel, options] = op.arguments<Dims, Options>();
  io::OnnxAttributes attributes = {
      {"kernel_shape", spatial(kernel, op.y)},
      {"strides", spatial(options.stride.empty() ? kernel : options.stride, op.y)},
      {"pads", spatial(options.padding, op.y, 2)}};
  if constexpr (std::is_same_v<Options, MaxPoolOptions>) {
    return {op.to.add("MaxPool", {op[0]}, attributes)};
  } else {
    attributes["count_include_pad"] = options.count_include_pad ? 1 : 0;
    return {op.to.add("AveragePool", {op[0]}, attributes)};
  }
}

Values resize_nodes(const Call& op, Interpolation mode) {
  Tensor x = op.in[0];
  bool has_ties = false;
  for (int dim = 2; dim < x.dim(); ++dim) has_ties = has_ties || op.y.size(dim) % x.size(dim) != 0;
  if (mode == Interpolation::nearest && has_ties) {
    // ONNX cannot give a tie to the even index.
    for (int dim = 2; dim < x.dim(); ++dim) {
      const Tensor places = arange(x.size(dim), {float32, x.device()}).view({1, 1, -1});
      const Tensor taken(kernels::resample1d(places.array(), op.y.size(dim), mode));
      x = index_select(x, dim, taken.flatten().to(int64));
    }
    return op.to.values_of({x});
  }
  const char* name = std::array{"nearest", "linear", "cubic"}.at(static_cast<size_t>(mode));
  return {
      op.to.add("Resize", {op[0], {}, {}, op.to.sizes(listed(op.y.shape()))}, {{"mode", name}})};
}

Values group_norm_nodes(const Call& op) {
  const auto& options = op.argument<GroupNormOptions>();
  const Tensor& x = op.in[0];
  const Shape grouped = {x.size(0), options.groups,
                         x.shape().slice(1, x.dim()).numel() / options.groups};
  Values inputs = op.to.values_of({ones({options.groups}), zeros({options.groups})});
  inputs.insert(inputs.begin(), reshaped(op.to, op[0], grouped));
  Value y = reshaped(op.to, op.to.add("InstanceNormalization", inputs, {{"epsilon", options.eps}}),
                     x.shape());
  Shape per_channel = Shape::filled(x.dim() - 1, 1);
  per_channel[0] = x.size(1);
  if (op.in[1].defined()) y = op.to.add("Mul", {y, reshaped(op.to, op[1], per_channel)});
  if (op.in[2].defined()) y = op.to.add("Add", {y, reshaped(op.to, op[2], per_channel)});
  return {options.silu ? op.to.add("Mul", {y, op.to.add("Sigmoid", {y})}) : y};
}

Values layer_norm_nodes(const Call& op) {
  const int rank = std::max({op.in[1].dim(), op.in[2].dim(), 1});
  const Shape shape = op.y.shape().slice(op.y.dim() - rank, op.y.dim());
  const Values inputs = op.to.values_of({op.in[0], op.in[1].defined() ? op.in[1] : ones(shape),
                                         op.in[2].defined() ? op.in[2] : zeros(shape)});
  return {op.to.add("LayerNormalization", inputs,
                    {{"axis", -rank}, {"epsilon", op.argument<double>()}})};
}

Mapping reduction(const std::string& type) {
  return [type](const Call& op) -> Values {
    const auto& [dims, scale] = op.arguments<Dims, double>();
    const std::vector<int64_t> axes = axes_of(dims, op.in[0]);
    const int64_t keeps = op.y.dim() == op.in[0].dim() ? 1 : 0;
    if (type != "ReduceSum") {
      return {axes.empty() ? op[0]
                           : op.to.add(type, {op[0]}, {{"axes", axes}, {"keepdims", keeps}})};
    }
    const Value sum = op.to.add(type, {op[0], op.to.sizes(axes)}, {{"keepdims", keeps}});
    return {scale == 1 ? sum : op.to.add("Mul", {sum, op.to.number(scale)})};
  };
}

Mapping along_dim(const std::string& type) {
  return [type](const Call& op) -> Values {
    return {op.to.add(type, op.to.values_of(op.in), {{"axis", op.argument<int>()}})};
  };
}

Values sort_nodes(const Call& op) {
  const auto& ordering = op.argument<kernels::Ordering>();
  const Value floats = converted(op.to, op[0], op.in[0].dtype() == int64 ? int64 : float32);
  const Value top =
      op.to.add({.type = "TopK",
                 .inputs = {floats, op.to.sizes({op.y.size(ordering.dim)})},
                 .attributes = {{"axis", ordering.dim}, {"largest", ordering.descending ? 1 : 0}},
                 .results = 2});
  return {{top.node, 1}};
}

/// The input is its share of the gates already, so its weight only puts them in ONNX's order.
Values recurrence_nodes(const Call& op) {
  const auto& options = op.argument<kernels::RecurrenceOptions>();
  const bool is_lstm = options.cell == kernels::Cell::lstm;
  const int64_t units = op.y.size(2);
  const int64_t gates = op.in[0].size(2);
  const auto reordered = [&](const Tensor& x) {
    const Pieces parts = x.split(units);
    return cat(is_lstm ? std::vector{parts[0], parts[3], parts[1], parts[2]}
                       : std::vector{parts[1], parts[0], parts[2]})
        .unsqueeze(0);
  };
  const auto state = [](const Tensor& x) { return x.defined() ? x.unsqueeze(0) : x; };
  const Tensor bias = op.in[2].defined() ? pad(reordered(op.in[2]), {gates, 0}) : Tensor();
  Node node = {
      .type = is_lstm ? "LSTM" : "GRU",
      .inputs = op.to.values_of(
          {op.in[0], reordered(eye(gates)), reordered(op.in[1]), bias, {}, state(op.in[3])}),
      .attributes = {{"hidden_size", units},
                     {"direction", options.reverse ? "reverse" : "forward"}},
      .results = is_lstm ? 3 : 2};
  if (is_lstm) node.inputs.push_back(op.to.value_of(state(op.in[4])));
  if (!is_lstm) node.attributes["linear_before_reset"] = 1;
  const Value steps = op.to.add(node);
  const Value time_first = op.to.add("Squeeze", {steps, op.to.sizes({1})});
  return {op.to.add("Transpose", {time_first}, {{"perm", listed({1, 0, 2})}}),
          op.to.add("Squeeze", {{steps.node, node.results - 1}, op.to.sizes({0})})};
}

}  // namespace

Mappings node_mappings() {
  using enum Interpolation;
  const std::vector<std::pair<std::vector<std::string>, Mapping>> rows = {
      {{"clone", "contiguous", "detach"}, same_values},
      {{"to"}, conversion_nodes},
      {{"reshape", "view", "squeeze", "unsqueeze"}, reshape_nodes},
      {{"permute"}, [](const Call& op) { return permuted(op, op.argument<Shape>()); }},
      {{"transpose"}, transpose_nodes},
      {{"expand"},
       [](const Call& op) {
         return Values{op.to.add("Expand", {op[0], op.to.sizes(listed(op.y.shape()))})};
       }},
      {{"slice", "narrow", "select"}, slice_nodes},
      {{"chunk", "split"}, split_nodes},
      {{"cat"}, along_dim("Concat")},
      {{"flip"}, flip_nodes},
      {{"pad"}, pad_nodes},
      {{"where"}, where_nodes},
      {{"gather"}, along_dim("GatherElements")},
      {{"index_select", "embedding"}, along_dim("Gather")},
      {{"matmul"}, [](const Call& op) { return Values{op.to.add("MatMul", {op[0], op[1]})}; }},
      {{"linear"}, linear_nodes},
      {{"conv1d", "conv2d", "conv3d"}, conv_nodes<ConvOptions>},
      {{"conv_transpose1d", "conv_transpose2d"}, conv_nodes<ConvTransposeOptions>},
      {{"avg_pool1d", "avg_pool2d"}, pool_nodes<AvgPoolOptions>},
      {{"max_pool2d"}, pool_nodes<MaxPoolOptions>},
      {{"resample1d", "interp2d"},
       [](const Call& op) { return resize_nodes(op, op.argument<Interpolation>()); }},
      {{"upsample_nearest_2x"}, [](const Call& op) { return resize_nodes(op, nearest); }},
      {{"upsample_bilinear_2x"}, [](const Call& op) { return resize_nodes(op, bilinear); }},
      {{"group_norm"}, group_norm_nodes},
      {{"layer_norm"}, layer_norm_nodes},
      {{"softmax"}, along_dim("Softmax")},
      {{"log_softmax"}, along_dim("LogSoftmax")},
      {{"sum", "var"}, reduction("ReduceSum")},
      {{"mean"}, reduction("ReduceMean")},
      {{"amax", "amin"}, reduction("ReduceMax")},
      {{"argmax"}, along_dim("ArgMax")},
      {{"cumsum"},
       [](const Call& op) {
         return Values{op.to.add("CumSum", {op[0], op.to.number(op.argument<int>(), int64)})};
       }},
      {{"sort", "argsort", "topk"}, sort_nodes},
      {{"lstm", "gru"}, recurrence_nodes},
  };
  Mappings table;
  for (const auto& [ops, mapping] : rows) {
    for (const std::string& op : ops) table[op] = mapping;
  }
  return table;
}

}  // namespace tapegrad::onnx
