#include "support/ops/descriptions.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::test {
namespace {

/// An image whose height and width are multiples of `factor`.
Tensor tiled(Source& in, int64_t factor) {
  return in.x({in.batch(), in.channels(), factor * in.size(1, 3), factor * in.size(1, 2)});
}

Descriptions views() {
  return {
      {"reshape",
       CALL{
         const Tensor x = in.x(in.box());
         return {reshape(x, {x.size(3), -1}), reshape(x, {x.size(0), x.size(1), -1})};
       }},
      {"view",
       CALL{
         const int64_t half = in.length();
         return in.x({2 * half, 3}).view({half, 2, 3});
       }},
      {"flatten", CALL{ return flatten(in.x(in.image()), in.turn({0, 1, 2})); }},
      {"unflatten", CALL{ return in.x({2, 6, in.extent()}).unflatten(1, {2, -1}); }},
      {"permute", CALL{ return permute(in.x(in.image()), {2, 0, 3, 1}); }},
      {"transpose", CALL{ return transpose(in.x(in.image()), in.dim(4), in.dim(4)); }},
      {"squeeze",
       CALL{
         return in.x({1, in.channels(), 1, 2}).squeeze(in.turn<Dims>({{}, 2}));
       }},
      {"unsqueeze", CALL{ return in.x(in.image()).unsqueeze(in.dim(5)); }},
      {"expand",
       CALL{
         const Shape shape = in.image();
         return expand(in.x(in.narrowed(shape)), shape);
       }},
      {"slice",
       CALL{
         return slice(in.x(in.image()), in.dim(4), in.turn({0, 1, -2}), in.turn({99, -1}),
                      in.size(1, 2));
       }},
      {"narrow", CALL{ return in.x(in.signal()).narrow(2, 1, 2); }},
      {"select", CALL{ return in.x(in.box()).select(in.dim(4), -1); }},
      {"operator[]", CALL{ return in.x(in.box())[0]; }},
      {"chunk", CALL{ return chunk(in.x(in.box()), in.size(2, 3), in.dim(4)); }},
      {"unbind", CALL{ return unbind(in.x({2, in.channels(), 3}), in.turn({0, -1})); }},
      {"split",
       CALL{
         const Tensor x = in.x(in.signal());
         return in.coin() ? split(x, 2, 2) : split(x, {1, 0, x.size(2) - 1}, 2);
       }},
  };
}

Results concatenate(Source& in) {
  Shape shape = in.image();
  const int dim = in.turn({1, 0, 1, 2, 3});
  const Tensor first = in.x(shape);
  shape[dim] = dim == 1 ? in.channels() : in.size(0, 2);
  return cat({first, in.x(shape), first}, dim);
}

Results padded(Source& in) {
  using enum PadMode;
  const Tensor x = in.x({in.batch(), in.channels(), in.extent() + 1, in.extent() + 1});
  Shape amounts = {in.size(-1, 2), in.size(0, 2), in.size(0, 2), in.size(-1, 2)};
  const PadMode mode = in.turn({constant, reflect, replicate, circular});
  return pad(x, amounts.slice(0, in.turn({4, 2, 4})), mode, mode == constant ? 1.5 : 0);
}

/// Indices repeat, and in some rounds leave out a part of x and of the source.
template <Tensor (*op)(const Tensor&, int, const Tensor&, const Tensor&)>
Results scattered(Source& in) {
  Shape shape = in.box();
  const Tensor x = in.x(shape);
  const int dim = in.turn({0, 1, 2, 3});
  shape[dim] = in.size(2, 5);
  const Tensor source = in.x(shape);
  shape[in.turn({2, 3})] -= in.turn({0, 1, 1});
  return op(x, dim, in.integers(x.size(dim), shape), source);
}

Descriptions copies() {
  return {
      {"clone", CALL{ return in.x(in.shape()).clone(); }},
      {"contiguous", CALL{ return in.x(in.image()).transpose(1, 3).contiguous(); }},
      {"to", CALL{ return neg(in.x(in.shape())).to(float64); }},
      {"cat", concatenate},
      {"stack",
       CALL{
         const Shape shape = in.signal();
         return stack({in.x(shape), in.x(shape)}, in.dim(4));
       }},
      {"flip", CALL{ return flip(in.x(in.image()), in.turn<Dims>({1, -1, {0, 2, 3}})); }},
      {"roll",
       CALL{
         const Tensor x = in.x(in.image());
         return in.coin() ? roll(x, in.size(-5, 5), in.dim(4)) : roll(x, {1, -1}, {2, 3});
       }},
      {"repeat_interleave",
       CALL{
         return repeat_interleave(in.x(in.signal()), in.size(1, 3), in.dim(3));
       }},
      {"pad", padded, 16},
      {"gather",
       CALL{
         Shape shape = in.box();
         const Tensor x = in.x(shape);
         const int dim = in.turn({0, 1, 2, 3});
         shape[dim] = in.size(1, 4);
         return gather(x, in.integers(x.size(dim), shape), dim);
       }},
      {"scatter", scattered<scatter>},
      {"scatter_add", scattered<scatter_add>},
      {"index_select",
       CALL{
         const Tensor x = in.x(in.box());
         const int dim = in.dim(4);
         return index_select(x, dim, in.integers(x.size(dim), {in.size(0, 5)}));
       }},
      {"embedding",
       CALL{
         return embedding(in.integers(4, {in.batch(), 5}), in.parameter({6, in.channels()}));
       }},
  };
}

Descriptions rearrangements() {
  return {
      {"pixel_shuffle",
       CALL{
         const int64_t factor = in.size(2, 3);
         return pixel_shuffle(in.x({in.batch(), in.channels() * factor * factor, 2, 3}), factor);
       }},
      {"pixel_unshuffle",
       CALL{
         return pixel_unshuffle(tiled(in, in.turn({2, 3})), in.turn({2, 3}));
       }},
      {"spatial_merge_2x2",
       CALL{ return spatial_merge_2x2(tiled(in, 2), in.turn({false, true})); }},
      {"window_partition",
       CALL{
         return window_partition(tiled(in, in.turn({2, 3})), in.turn({2, 3}));
       }},
      {"window_reverse",
       CALL{
         return window_reverse(in.x({6 * in.batch(), in.channels(), 2, 2}), {4, 6});
       }},
  };
}

}  // namespace

Descriptions shape_ops() { return joined({views(), copies(), rearrangements()}); }

}  // namespace tapegrad::test
