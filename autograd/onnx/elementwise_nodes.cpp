#include <numbers>

#include "autograd/onnx/tracer.h"
#include "tapegrad/kernels/elementwise.h"

namespace tapegrad::onnx {
namespace {

using kernels::Function;

/// Writes formulas in one dtype.
struct Formula {
  Value operator()(const char* type, Value a) const { return to.add(type, {a}); }
  Value operator()(const char* type, Value a, Value b) const { return to.add(type, {a, b}); }
  Value operator()(const char* type, Value a, double b) const {
    return to.add(type, {a, number(b)});
  }
  Value number(double value) const { return to.number(value, dtype); }
  Value affine(double scale, Value x, double offset = 0) const {
    if (scale != 1) x = (*this)("Mul", x, scale);
    return offset != 0 ? (*this)("Add", x, offset) : x;
  }
  Value where(Value condition, Value a, Value b) const {
    return to.add("Where", {condition, a, b});
  }

  Program& to;
  Dtype dtype;
};

/// Absent if ONNX has nothing for it.
Value of_one(const Formula& f, const kernels::Elementwise& function, Value a) {
  static const std::map<Function, const char*> same = {
      {Function::abs, "Abs"},     {Function::sqrt, "Sqrt"},         {Function::sin, "Sin"},
      {Function::cos, "Cos"},     {Function::erf, "Erf"},           {Function::sign, "Sign"},
      {Function::floor, "Floor"}, {Function::ceil, "Ceil"},         {Function::round, "Round"},
      {Function::tanh, "Tanh"},   {Function::sigmoid, "Sigmoid"},   {Function::relu, "Relu"},
      {Function::elu, "Elu"},     {Function::softplus, "Softplus"},
  };
  const auto [kind, p, q, name] = function;
  if (same.contains(kind)) return f(same.at(kind), a);
  switch (kind) {
    case Function::affine:
      return f.affine(p, a, q);
    case Function::reciprocal:
      return f("Div", f.number(p), a);
    case Function::exp:
      return f("Exp", f.affine(p, a));
    case Function::log:
      return f("Log", f.affine(p, a, q));
    case Function::expm1:  // Unlike exp(a) - 1, this keeps a small a.
      return f("Mul", f("Tanh", f("Mul", a, 0.5)), f("Add", f("Exp", a), 1));
    case Function::log1p: {
      const Value series = f("Mul", a, f("Add", f("Mul", a, f.affine(1.0 / 3, a, -0.5)), 1));
      return f.where(f("Less", f("Abs", a), 0.01), series, f("Log", f("Add", a, 1)));
    }
    case Function::rsqrt:
      return f("Reciprocal", f("Sqrt", a));
    case Function::square:
      return f("Mul", a, a);
    case Function::silu:
      return f("Mul", a, f("Sigmoid", a));
    case Function::gelu:  // In the form that runtimes know, and fuse.
      return f("Mul", f("Mul", a, f("Add", f("Erf", f("Div", a, std::numbers::sqrt2)), 1)), 0.5);
    case Function::gelu_tanh: {
      const Value cubic = f("Mul", a, f.affine(0.044715, f("Mul", a, a), 1));
      const double slope = std::numbers::sqrt2 * std::numbers::inv_sqrtpi;
      return f("Mul", a, f.affine(0.5, f("Tanh", f.affine(slope, cubic)), 0.5));
    }
    case Function::leaky_relu:
      return f.to.add("LeakyRelu", {a}, {{"alpha", p}});
    case Function::pow:
      return f("Pow", a, p);
    case Function::clamp:
      return f.to.add("Clip", {a, f.number(p), f.number(q)});
    default:
      return {};
  }
}

Value angle_of(const Formula& f, Value y, Value x) {
  const Value half_turn =
      f.where(f("Less", y, 0), f.number(-std::numbers::pi), f.number(std::numbers::pi));
  const Value slope = f.where(f("Equal", y, 0), y, f("Div", y, x));
  return f("Add", f("Atan", slope), f.where(f("Less", x, 0), half_turn, f.number(0)));
}

Value of_two(const Formula& f, const kernels::Elementwise& function, Value a, Value b) {
  static const std::map<Function, const char*> same = {
      {Function::mul, "Mul"},     {Function::div, "Div"},   {Function::maximum, "Max"},
      {Function::minimum, "Min"}, {Function::less, "Less"}, {Function::less_equal, "LessOrEqual"},
      {Function::equal, "Equal"},
  };
  const auto [kind, p, q, name] = function;
  if (same.contains(kind)) return f(same.at(kind), a, b);
  switch (kind) {
    case Function::combine:
      return q == -1 ? f("Sub", f.affine(p, a), b) : f("Add", f.affine(p, a), f.affine(q, b));
    case Function::not_equal:
      return f("Not", f("Equal", a, b));
    case Function::atan2:
      return angle_of(f, a, b);
    default:
      return {};
  }
}

}  // namespace

Values elementwise_nodes(const Call& op) {
  const auto& function = op.argument<kernels::Elementwise>();
  const bool has_bytes = op.in[0].dtype() == uint8;
  const Formula f = {op.to, is_floating(op.in[0].dtype()) ? float32 : int64};
  // Few runtimes compute in bytes.
  const auto operand = [&](size_t i) {
    return has_bytes ? op.to.add("Cast", {op[i]}, {{"to", int64}}) : op[i];
  };
  const Value a = operand(0);
  Value y = function.is_binary() ? of_two(f, function, a, operand(1)) : of_one(f, function, a);
  if (y.node < 0) return {};
  if (op.y.dtype() != uint8) return {y};
  const bool compares = function.function >= Function::less;
  if (!compares) y = op.to.add("Clip", {y, f.number(0), f.number(255)});
  return {op.to.add("Cast", {y}, {{"to", uint8}})};
}

}  // namespace tapegrad::onnx
