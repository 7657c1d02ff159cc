#include <numeric>

#include "support/ops/descriptions.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {
namespace {

/// The kinds of convolution that have paths of their own, and then any.
enum class Kind : uint8_t { same, pointwise, strided, dilated, depthwise, grouped, any };

struct Axis {
  int64_t kernel = 3;
  int64_t stride = 1;
  int64_t padding = 1;
  int64_t dilation = 1;
};

Axis draw_axis(Source& in, Kind kind, int rank) {
  if (kind == Kind::pointwise) return {.kernel = 1, .stride = in.turn({1, 1, 2}), .padding = 0};
  if (kind == Kind::strided) {
    const int64_t stride = rank == 1 ? in.size(2, 5) : 2;
    return {.kernel = in.turn({2 * stride, 2 * stride, stride + 1}),
            .stride = stride,
            .padding = stride / 2};
  }
  if (kind == Kind::dilated) {
    const int64_t kernel = rank == 1 ? in.turn({3, 7, 5}) : 3;
    const int64_t dilation = in.size(2, rank == 1 ? 9 : 3);
    return {.kernel = kernel, .padding = dilation * (kernel / 2), .dilation = dilation};
  }
  if (kind == Kind::same || in.size(0, 2) == 0) return {};
  const int64_t kernel = in.size(1, 5 - rank);
  return {kernel, in.size(1, 3), in.size(0, kernel / 2), in.size(1, 2)};
}

template <class Options, Tensor (*op)(const Tensor&, const Tensor&, const Tensor&, const Options&),
          int rank>
Results convolution(Source& in) {
  using enum Kind;
  constexpr bool transposed = std::is_same_v<Options, ConvTransposeOptions>;
  const Kind kind = in.turn({same, pointwise, strided, dilated, depthwise, grouped, any, same});
  Shape x = {in.batch(), in.channels()};
  Options options{.stride = {}, .padding = {}, .dilation = {}};
  if (kind == depthwise) options.groups = x[1];
  if (kind == grouped) x[1] *= options.groups = in.size(2, 3);
  const int64_t each = kind == depthwise ? in.turn({1, 1, 2}) : in.channels();
  const int64_t out = each * options.groups;
  Shape weight = transposed ? Shape{x[1], each} : Shape{out, x[1] / options.groups};
  if constexpr (transposed) options.output_padding = {};

  for (int i = 0; i < rank; ++i) {
    const Axis axis = draw_axis(in, kind, rank);
    const int64_t least =
        std::max<int64_t>(1, (axis.dilation * (axis.kernel - 1)) + 1 - (2 * axis.padding));
    x.push_back(std::max(least, rank == 1 ? in.length() : rank == 2 ? in.extent() : in.size(2, 3)));
    weight.push_back(axis.kernel);
    options.stride.push_back(axis.stride);
    options.padding.push_back(axis.padding);
    options.dilation.push_back(axis.dilation);
    if constexpr (transposed) options.output_padding.push_back(in.size(0, axis.stride - 1));
  }
  const Tensor input = in.x(x);
  const Tensor filters = in.parameter(weight);
  const Tensor bias = in.maybe_parameter({out});
  const Tensor y = op(input, filters, bias, options);
  if constexpr (!transposed) {
    options.relu = in.turn({false, false, true, false, false});
    // Times y, so that a sign which rounding flips hardly moves a gradient.
    if (options.relu) return y * op(input, filters, bias, options);
  }
  return y;
}

Results residual_block(Source& in) {
  const Tensor x = in.x(in.image());
  const int64_t c = x.size(1);
  const int64_t out = in.coin() ? c : in.channels();
  const auto per_channel = [&] {
    return in.turn<Shape>({{x.size(0), out}, {out}, {x.size(0), out}, {1, out}, {x.size(0), out}});
  };
  ResblockParameters<Tensor> p{.gamma1 = in.positive_parameter({c}),
                               .beta1 = in.parameter({c}),
                               .weight1 = in.parameter({out, c, 3, 3}),
                               .gamma2 = in.positive_parameter({out}),
                               .beta2 = in.parameter({out}),
                               .weight2 = in.parameter({out, out, 3, 3}),
                               .bias1 = in.maybe_parameter({out}),
                               .bias2 = in.maybe_parameter({out})};
  if (in.size(0, 3) > 0) p.shift = in.shift(per_channel());
  if (in.size(0, 2) == 0) p.norm_scale = in.shift(per_channel());
  if (in.size(0, 2) == 0) p.norm_shift = in.shift(per_channel());
  if (out != c || in.coin()) {
    p.skip_weight = in.parameter({out, c, 1, 1});
    p.skip_bias = in.maybe_parameter({out});
  }
  return resblock(
      x, p, {.groups = in.divisor(std::gcd(c, out)), .dropout = in.turn({0.0, 0.0, 0.0, 0.25})});
}

Results attend(Source& in) {
  const Shape heads = {in.batch(), in.size(1, 2), in.length(), in.channels()};
  const int64_t keys = in.coin() ? heads[2] : in.length();
  const Tensor query = in.x(heads);
  const Tensor key = in.x({heads[0], heads[1], keys, heads[3]});
  const Tensor value = in.x({heads[0], heads[1], keys, in.coin() ? heads[3] : in.channels()});
  AttentionOptions options{.is_causal = in.turn({false, false, false, true, false})};
  if (in.turn({false, true, false, false, false}))
    options.mask = in.mask({heads[0], 1, heads[2], keys});
  return scaled_dot_product_attention(query, key, value, options);
}

Results multiply(Source& in) {
  const int64_t inner = in.channels();
  Shape a = in.narrowed({in.batch(), 2});
  Shape b = in.coin() ? Shape() : Shape{2};
  for (const int64_t size : {in.channels(), inner}) a.push_back(size);
  for (const int64_t size : {inner, in.length()}) b.push_back(size);
  return {matmul(in.x(a), in.x(b)), matmul(in.x({inner}), in.x(b)), matmul(in.x(a), in.x({inner}))};
}

Results contraction(Source& in) {
  using Given = std::pair<const char*, std::vector<Shape>>;
  const int64_t b = in.batch();
  const int64_t i = in.extent();
  const int64_t j = in.channels();
  const auto [equation, shapes] =
      in.turn<Given>({{"ij,kj->ki", {{i, j}, {3, j}}},
                      {"bij,bij->bi", {{b, i, j}, {b, i, j}}},
                      {"iji", {{i, j, i}}},
                      {"i,j", {{i}, {j}}},
                      {"bi,kij,bj->bk", {{b, i}, {2, i, j}, {b, j}}},
                      {"ij,jk->i", {{i, 1}, {j, 2}}},
                      {"...ij,...kj", {{b, 1, i, j}, {2, 3, j}}},
                      {"bihj,bkhj->bhik", {{b, i, 2, j}, {b, 3, 2, j}}}});
  std::vector<Tensor> operands;
  operands.reserve(shapes.size());
  for (const Shape& shape : shapes) operands.push_back(in.x(shape));
  return einsum(equation, operands);
}

Results normalize_batch(Source& in) {
  Shape shape = in.box().slice(0, in.turn({4, 3, 4, 2, 4}));
  shape[0] += 2;
  const Shape each = {shape[1]};
  const Tensor mean = in.buffer(each);
  const Tensor var = in.buffer(each);
  return {batch_norm(in.x(shape), in.maybe_parameter(each), in.maybe_parameter(each), mean, var,
                     {.training = in.turn({true, true, true, false})}),
          mean, var};
}

Descriptions norms() {
  return {
      {"batch_norm", normalize_batch, 20},
      {"group_norm",
       CALL{
         const Tensor x = in.x(in.turn({true, true, true, true, false}) ? in.image() : in.signal());
         const Shape each = {x.size(1)};
         return group_norm(x, in.maybe_parameter(each), in.maybe_parameter(each),
                           {.groups = in.divisor(x.size(1)), .silu = in.coin()});
       },
       20},
      {"layer_norm",
       CALL{
         const Tensor x = in.x(in.signal());
         const Shape last = x.shape().slice(in.turn({2, 2, 1}), 3);
         return in.coin() ? layer_norm(x)
                          : layer_norm(x, in.parameter(last), in.maybe_parameter(last));
       }},
      {"rms_norm",
       CALL{
         const Tensor x = in.x(in.signal());
         return rms_norm(x, in.maybe_parameter({x.size(2)}));
       }},
      {"normalize",
       CALL{
         return normalize(in.positive({in.batch(), in.channels() + 1, in.extent()}),
                          in.turn({1, -1}));
       }},
      {"weight_norm",
       CALL{
         const Shape v = {in.channels(), in.channels(), 3};
         return weight_norm(in.precise(v),
                            in.parameter(in.turn<Shape>({{v[0], 1, 1}, {1, v[1], 1}})));
       }},
  };
}

Descriptions products() {
  return {
      {"conv1d", convolution<ConvOptions, conv1d, 1>, 40},
      {"conv2d", convolution<ConvOptions, conv2d, 2>, 40},
      {"conv3d", convolution<ConvOptions, conv3d, 3>, 8},
      {"conv_transpose1d", convolution<ConvTransposeOptions, conv_transpose1d, 1>, 24},
      {"conv_transpose2d", convolution<ConvTransposeOptions, conv_transpose2d, 2>, 24},
      {"upsample_conv2d",
       CALL{
         const Shape x = in.image();
         const int64_t out = in.channels();
         return upsample_conv2d(in.x(x), in.parameter({out, x[1], 3, 3}),
                                in.maybe_parameter({out}));
       },
       20},
      {"resblock", residual_block, 24},
      {"scaled_dot_product_attention", attend, 15},
      {"matmul", multiply, 14},
      {"einsum", contraction, 8},
      {"linear",
       CALL{
         const Shape weight = {in.channels(), in.channels()};
         Shape x = Shape{in.batch(), in.length()}.slice(0, in.turn({1, 2, 2, 0, 2}));
         x.push_back(weight[1]);
         return linear(in.x(x), in.parameter(weight), in.maybe_parameter({weight[0]}));
       },
       14},
  };
}

}  // namespace

Descriptions layer_ops() { return joined({products(), norms()}); }

}  // namespace tapegrad::test
