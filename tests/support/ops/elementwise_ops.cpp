#include "support/ops/descriptions.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {
namespace {

template <Tensor (*op)(const Tensor&)>
Results unary(Source& in) {
  return op(in.x(in.shape()));
}

template <Tensor (*op)(const Tensor&)>
Results of_positive(Source& in) {
  return op(in.positive(in.shape()));
}

template <Tensor (*op)(const Tensor&, const Tensor&)>
Results binary(Source& in) {
  const Shape shape = in.shape();
  return {op(in.x(shape), in.positive(shape)),
          op(in.x(in.narrowed(shape)), in.positive(in.narrowed(shape)))};
}

template <Tensor (*op)(const Tensor&, int)>
Results gated(Source& in) {
  Shape shape = in.image();
  const int dim = in.turn({1, 1, 3, 1, 2});
  shape[dim] *= 2;
  return op(in.x(shape), dim);
}

template <Tensor (*op)(const Tensor&, const Tensor&)>
Results loss(Source& in) {
  const Shape shape = in.box();
  return op(in.x(shape), in.x(shape));
}

template <Tensor (*op)(const Tensor&, const Dims&, bool)>
Results reduction(Source& in) {
  return op(in.x(in.box()), in.dims(4), in.coin());
}

template <Tensor (*op)(const Tensor&, int)>
Results along_dim(Source& in) {
  return op(in.x(in.box()), in.dim(4));
}

Descriptions unary_ops() {
  return {
      {"neg", unary<neg>},
      {"abs", unary<abs>},
      {"exp", unary<exp>},
      {"log", of_positive<log>},
      {"sqrt", of_positive<sqrt>},
      {"rsqrt", of_positive<rsqrt>},
      {"square", unary<square>},
      {"sin", unary<sin>},
      {"cos", unary<cos>},
      {"expm1", unary<expm1>},
      {"log1p", of_positive<log1p>},
      {"erf", unary<erf>},
      {"sign", unary<sign>},
      {"floor", unary<floor>},
      {"ceil", unary<ceil>},
      {"round", unary<round>},
      {"tanh", unary<tanh>},
      {"sigmoid", unary<sigmoid>},
      {"silu", unary<silu>},
      {"relu", unary<relu>},
      {"elu", unary<elu>},
      {"softplus", unary<softplus>},
      {"leaky_relu", CALL{ return leaky_relu(in.x(in.shape()), 0.2); }},
      {"gelu",
       CALL{
         return {gelu(in.x(in.shape())), gelu(in.x(in.shape()), GeluApproximation::tanh)};
       }},
      {"pow",
       CALL{
         return {pow(in.positive(in.shape()), in.turn({-1.5, 0.3, 1.0})), pow(in.x(in.shape()), 3)};
       }},
      {"clamp",
       CALL{
         return {clamp(in.x(in.shape()), -1, 0.5), clamp(in.x(in.shape()), {}, 0.2)};
       }},
      {"glu", gated<glu>},
      {"gated_tanh", gated<gated_tanh>},
      {"dropout", CALL{ return dropout(in.x(in.shape()), 0.3); }},
      {"snake",
       CALL{
         const Tensor x = in.x(in.turn({true, true, false}) ? in.signal() : in.image());
         const Tensor beta = in.coin() ? in.positive_parameter({x.size(1)}) : Tensor();
         return snake(x, in.positive_parameter({x.size(1)}), beta);
       },
       14},
  };
}

Descriptions binary_ops() {
  return {
      {"add", binary<add>},
      {"sub", binary<sub>},
      {"mul", binary<mul>},
      {"div", binary<div>},
      {"maximum", binary<maximum>},
      {"minimum", binary<minimum>},
      {"atan2",
       CALL{
         const Shape shape = in.shape();
         return {atan2(in.x(shape), in.x(shape)), atan2(in.x(in.narrowed(shape)), in.x(shape))};
       }},
      {"operator+",
       CALL{
         return {in.x(in.shape()) + 2, 2 + in.x({3}), in.x({3}) + in.x({})};
       }},
      {"operator-",
       CALL{
         return {in.x(in.shape()) - 2, 2 - in.x({3}), -in.x({3}) - in.x({})};
       }},
      {"operator*",
       CALL{
         return {in.x(in.shape()) * 2, 2 * in.x({3}), in.x({3}) * in.x({})};
       }},
      {"operator/",
       CALL{
         return {in.x({3}) / 4, 2 / in.positive(in.shape()), in.x({3}) / in.positive({})};
       }},
      {"weighted_sum",
       CALL{
         const Shape shape = in.shape();
         return weighted_sum(0.5, in.x(shape), -3, in.x(in.narrowed(shape)));
       }},
      {"addcmul",
       CALL {
         const Shape shape = in.shape();
         const Tensor x = in.x(in.narrowed(shape));
         const Tensor a = in.x(in.narrowed(shape));
         const Tensor tokens = in.x({in.wide() ? 9 : 2, in.extent(), in.channels()});
         const Tensor gate = in.x({tokens.size(0), 1, tokens.size(2)});
         return {addcmul(x, a, in.x(in.narrowed(shape))), addcmul(tokens, tokens, gate)};
       }},
      {"lerp",
       CALL{
         const Tensor a = in.x(in.shape());
         const Tensor b = in.x(in.narrowed(a.shape()));
         return {lerp(a, b, in.x(in.narrowed(a.shape()))), lerp(a, b, 0.3)};
       }},
      {"where",
       CALL{
         const Tensor x = in.x(in.shape());
         const Tensor mask = in.mask(in.narrowed(x.shape()));
         return {where(mask, x, in.x(in.narrowed(x.shape()))), where(mask, x, 2),
                 where(mask, 2, x)};
       }},
      {"masked_fill",
       CALL{
         const Tensor x = in.x(in.shape());
         return masked_fill(x, in.mask(in.narrowed(x.shape())), -3);
       }},
      {"tril", CALL{ return tril(in.x(in.image()), in.turn({0, 1, -1})); }},
      {"triu", CALL{ return triu(in.x(in.image()), in.turn({0, 1, -1})); }},
  };
}

Descriptions reductions_and_losses() {
  return {
      {"sum", CALL{ return sum(in.x(in.image()), in.dims(4), in.coin()); }, 21},
      {"mean", reduction<mean>},
      {"norm", reduction<norm>},
      {"amax", reduction<amax>},
      {"amin", reduction<amin>},
      {"logsumexp", reduction<logsumexp>},
      {"var",
       CALL{
         return var(in.x(in.box()), in.turn<Dims>({{}, 2, {1, 3}}),
                    {.keepdim = in.coin(), .correction = in.turn({1.0, 0.0})});
       }},
      {"cumsum", along_dim<cumsum>},
      {"softmax", along_dim<softmax>},
      {"log_softmax", along_dim<log_softmax>},
      {"mse_loss", loss<mse_loss>},
      {"l1_loss", loss<l1_loss>},
      {"binary_cross_entropy_with_logits", loss<binary_cross_entropy_with_logits>},
      {"huber_loss",
       CALL{
         const Shape shape = in.box();
         return huber_loss(in.x(shape), in.x(shape), 0.7);
       }},
      {"cross_entropy",
       CALL{
         Shape shape = in.box().slice(0, in.turn({2, 4, 3}));
         const int64_t classes = ++shape[1];
         const Tensor logits = in.x(shape);
         shape.erase(1);
         return cross_entropy(logits, in.integers(classes, shape), in.turn({0.0, 0.1}));
       }},
  };
}

}  // namespace

Descriptions elementwise_ops() {
  return joined({unary_ops(), binary_ops(), reductions_and_losses()});
}

}  // namespace tapegrad::test
