#include <functional>

#include "support/ops/descriptions.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {
namespace {

Tensor any(Source& in) { return in.constant(in.shape()); }
TensorOptions device(const Source& in) { return {.device = in.options().device}; }

Descriptions factories() {
  return {
      {"empty", CALL{ return empty(in.shape(), in.options()).fill_(3); }},
      {"zeros", CALL{ return zeros(in.shape(), in.options()); }},
      {"ones", CALL{ return ones(in.shape(), in.options()); }},
      {"full", CALL{ return full(in.shape(), 2.5, in.options()); }},
      {"empty_like", CALL{ return empty_like(any(in)).fill_(3); }},
      {"zeros_like", CALL{ return zeros_like(any(in)); }},
      {"ones_like", CALL{ return ones_like(any(in)); }},
      {"full_like", CALL{ return full_like(any(in), 2.5); }},
      {"arange",
       CALL{
         return {arange(in.length(), device(in)), arange(-1, 2, 0.25, in.options())};
       }},
      {"linspace", CALL{ return linspace(-1, 2, in.length(), in.options()); }},
      {"eye", CALL{ return eye(in.extent(), in.options()); }},
      {"tensor", CALL{ return tensor({{1, 2}, {3, 4}}, in.options()); }},
      {"tensor_from_host",
       CALL{
         return tensor_from_host(std::array{1.0, 2.0}.data(), 2, float64, {2, 1}, in.options());
       }},
      {"mel_filterbank",
       CALL{
         return mel_filterbank({.n_fft = 128, .n_mels = 8}).to(in.options());
       },
       1},
      {"rand", CALL{ return rand(in.shape(), in.options()); }},
      {"randn", CALL{ return randn(in.shape(), in.options()); }},
      {"rand_like", CALL{ return rand_like(any(in)); }},
      {"randn_like", CALL{ return randn_like(any(in)); }},
      {"randint", CALL{ return randint(-3, 9, in.shape(), device(in)); }},
      {"randperm", CALL{ return randperm(in.length(), device(in)); }},
  };
}

template <class Compare>
Results comparison(Source& in) {
  const Tensor a = in.integers(3, in.shape()).to(in.options());
  return {Compare()(a, in.integers(3, in.narrowed(a.shape())).to(in.options())), Compare()(a, 1.0),
          Compare()(1.0, a)};
}

Descriptions of_integers() {
  return {
      {"operator<", comparison<std::less<>>},
      {"operator<=", comparison<std::less_equal<>>},
      {"operator>", comparison<std::greater<>>},
      {"operator>=", comparison<std::greater_equal<>>},
      {"operator==", comparison<std::equal_to<>>},
      {"operator!=", comparison<std::not_equal_to<>>},
      {"isfinite", CALL{ return isfinite(log(relu(any(in)))); }},
      {"argmax", CALL{ return argmax(in.constant(in.box()), in.dim(4), in.coin()); }},
      {"argsort",
       CALL{
         return argsort(in.integers(9, in.signal()), in.dim(3), in.coin());
       }},
      {"one_hot", CALL{ return one_hot(in.integers(5, in.signal()), 5); }},
      {"image_from_u8",
       CALL{
         return image_from_u8(
             in.integers(256, {in.batch(), in.extent(), in.extent(), in.size(1, 4)}, uint8),
             {.bias = -0.5, .dtype = *in.options().dtype});
       }},
  };
}

/// Calls `write` on a tensor, with a positive one that broadcasts to it.
Results in_place(Source& in, Tensor (*write)(const Tensor&, const Tensor&)) {
  const Tensor x = any(in);
  return write(x, exp(in.constant(in.narrowed(x.shape()))));
}

Descriptions writes() {
  using Arg = const Tensor&;
  return {
      {"copy_", CALL{ return in_place(in, [](Arg x, Arg y) { return x.copy_(y); }); }},
      {"add_",
       CALL{
         return in_place(in, [](Arg x, Arg y) { return x.add_(y, 2).add_(1); });
       }},
      {"sub_",
       CALL{
         return in_place(in, [](Arg x, Arg y) { return x.sub_(y, 2).sub_(1); });
       }},
      {"mul_",
       CALL{
         return in_place(in, [](Arg x, Arg y) { return x.mul_(y).mul_(2); });
       }},
      {"div_",
       CALL{
         return in_place(in, [](Arg x, Arg y) { return x.div_(y).div_(2); });
       }},
      {"lerp_",
       CALL{
         return in_place(in, [](Arg x, Arg y) { return x.lerp_(y, 0.25); });
       }},
      {"fill_", CALL{ return any(in).fill_(2.5); }},
      {"zero_", CALL{ return any(in).zero_(); }},
      {"clamp_", CALL{ return any(in).clamp_(-1, 0.5); }},
      {"normal_", CALL{ return any(in).normal_(1, 2); }},
      {"uniform_", CALL{ return any(in).uniform_(-1, 3); }},
      {"detach", CALL{ return any(in).detach(); }},
  };
}

}  // namespace

Descriptions plain_ops() { return joined({factories(), of_integers(), writes()}); }

}  // namespace tapegrad::test
