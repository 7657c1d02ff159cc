// The kernels with parameters: the resblock, convolutions and batch norm.

#include <algorithm>
#include <memory>

#include "call.h"
#include "tapegrad/kernels/batch_norm.h"
#include "tapegrad/kernels/conv.h"
#include "tapegrad/kernels/resblock.h"

using namespace tapegrad;
using capi::Call;
using capi::guard;

struct TapegradResblockState : kernels::ResblockState {};

namespace {

/// `take` is Call::optional for parameters, and Call::out for their gradients.
ResblockParameters<Array> arrays(Call& c, const TapegradResblockParameters& p,
                                 Array (Call::*take)(const char*, const DLTensor*)) {
  return {(c.*take)("gamma1", p.gamma1),        (c.*take)("beta1", p.beta1),
          (c.*take)("weight1", p.weight1),      (c.*take)("gamma2", p.gamma2),
          (c.*take)("beta2", p.beta2),          (c.*take)("weight2", p.weight2),
          (c.*take)("bias1", p.bias1),          (c.*take)("bias2", p.bias2),
          (c.*take)("shift", p.shift),          (c.*take)("skip_weight", p.skip_weight),
          (c.*take)("skip_bias", p.skip_bias),  (c.*take)("norm_scale", p.norm_scale),
          (c.*take)("norm_shift", p.norm_shift)};
}

/// The options of a convolution with as many spatial dimensions as `like`.
ConvTransposeOptions transposed(const TapegradConvOptions* given, const Array& like) {
  if (given == nullptr) return {};
  const auto used = [&](const int64_t* values) {
    return Shape(std::span(values, std::clamp(like.dim() - 2, 1, 3)));
  };
  return {used(given->stride), used(given->padding), used(given->output_padding),
          used(given->dilation), given->groups};
}

ConvOptions plain(const Call& c, const TapegradConvOptions* given, const Array& like) {
  const auto [stride, padding, extra, dilation, groups] = transposed(given, like);
  c.check().that(extra == Shape::filled(extra.size(), 0),
                 "output_padding must be 0 unless the convolution is transposed, but is {}", extra);
  return {stride, padding, dilation, groups};
}

}  // namespace

TapegradStatus tapegrad_resblock(const DLTensor* x, const TapegradResblockParameters* parameters,
                                 const TapegradResblockOptions* options, DLManagedTensor** y,
                                 TapegradResblockState** state) {
  if (state != nullptr) *state = nullptr;
  return guard(__func__, {y}, [&](Call& c) {
    const auto [groups, eps, dropout, seed] = c.required("options", options);
    const auto result = kernels::resblock(
        c.in("x", x), arrays(c, c.required("parameters", parameters), &Call::optional),
        {groups, eps, dropout}, {.seed = seed});
    auto kept = std::make_unique<TapegradResblockState>(TapegradResblockState{result.state});
    c.deliver(result.y);
    if (state != nullptr) *state = kept.release();
  });
}

TapegradStatus tapegrad_resblock_backward(const DLTensor* x,
                                          const TapegradResblockParameters* parameters,
                                          const TapegradResblockOptions* options,
                                          const TapegradResblockState* state, const DLTensor* dy,
                                          const DLTensor* dx, bool add,
                                          const TapegradResblockParameters* gradients) {
  return guard(__func__, {}, [&](Call& c) {
    const auto [groups, eps, dropout, seed] = c.required("options", options);
    kernels::resblock_backward(
        c.in("x", x), arrays(c, c.required("parameters", parameters), &Call::optional),
        {groups, eps, dropout}, c.in("dy", dy), {c.out("dx", dx), add},
        arrays(c, gradients ? *gradients : TapegradResblockParameters{}, &Call::out),
        state ? *state : TapegradResblockState{}, {.seed = seed});
  });
}

void tapegrad_resblock_state_free(TapegradResblockState* state) { delete state; }

TapegradStatus tapegrad_conv(const DLTensor* x, const DLTensor* weight, const DLTensor* bias,
                             const TapegradConvOptions* options, DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    const Array input = c.in("x", x);
    return kernels::conv(input, c.in("weight", weight), c.optional("bias", bias),
                         plain(c, options, input));
  });
}

TapegradStatus tapegrad_conv_backward_input(const DLTensor* dy, const DLTensor* weight,
                                            const TapegradConvOptions* options, const DLTensor* dx,
                                            bool add) {
  return guard(__func__, {}, [&](Call& c) {
    const Array incoming = c.in("dy", dy);
    kernels::conv_backward_input(incoming, c.in("weight", weight), plain(c, options, incoming),
                                 {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_conv_backward_weight(const DLTensor* x, const DLTensor* dy,
                                             const TapegradConvOptions* options,
                                             const DLTensor* dweight) {
  return guard(__func__, {}, [&](Call& c) {
    const Array input = c.in("x", x);
    kernels::conv_backward_weight(input, c.in("dy", dy), plain(c, options, input),
                                  c.out("dweight", dweight));
  });
}

TapegradStatus tapegrad_conv_backward_bias(const DLTensor* dy, const DLTensor* dbias) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::conv_backward_bias(c.in("dy", dy), c.out("dbias", dbias));
  });
}

TapegradStatus tapegrad_conv_transpose(const DLTensor* x, const DLTensor* weight,
                                       const DLTensor* bias, const TapegradConvOptions* options,
                                       DLManagedTensor** y) {
  return guard(__func__, {y}, [&](Call& c) {
    const Array input = c.in("x", x);
    return kernels::conv_transpose(input, c.in("weight", weight), c.optional("bias", bias),
                                   transposed(options, input));
  });
}

TapegradStatus tapegrad_conv_transpose_backward_input(const DLTensor* dy, const DLTensor* weight,
                                                      const TapegradConvOptions* options,
                                                      const DLTensor* dx, bool add) {
  return guard(__func__, {}, [&](Call& c) {
    const Array incoming = c.in("dy", dy);
    kernels::conv_transpose_backward_input(incoming, c.in("weight", weight),
                                           transposed(options, incoming), {c.out("dx", dx), add});
  });
}

TapegradStatus tapegrad_conv_transpose_backward_weight(const DLTensor* x, const DLTensor* dy,
                                                       const TapegradConvOptions* options,
                                                       const DLTensor* dweight) {
  return guard(__func__, {}, [&](Call& c) {
    const Array input = c.in("x", x);
    kernels::conv_transpose_backward_weight(input, c.in("dy", dy), transposed(options, input),
                                            c.out("dweight", dweight));
  });
}

TapegradStatus tapegrad_batch_norm(const DLTensor* x, const DLTensor* weight, const DLTensor* bias,
                                   const DLTensor* running_mean, const DLTensor* running_var,
                                   bool training, double momentum, double eps, DLManagedTensor** y,
                                   DLManagedTensor** mean, DLManagedTensor** rstd) {
  return guard(__func__, {y, mean, rstd}, [&](Call& c) {
    const auto take = training ? &Call::out : &Call::in;
    const auto [result, moments] =
        kernels::batch_norm(c.in("x", x), c.optional("weight", weight), c.optional("bias", bias),
                            (c.*take)("running_mean", running_mean),
                            (c.*take)("running_var", running_var), {training, momentum, eps});
    return std::array{result, moments.mean, moments.rstd};
  });
}

TapegradStatus tapegrad_batch_norm_backward(const DLTensor* x, const DLTensor* weight,
                                            const DLTensor* mean, const DLTensor* rstd,
                                            bool training, const DLTensor* dy, const DLTensor* dx,
                                            bool add, const DLTensor* dweight,
                                            const DLTensor* dbias) {
  return guard(__func__, {}, [&](Call& c) {
    kernels::batch_norm_backward(c.in("x", x), c.optional("weight", weight),
                                 {c.in("mean", mean), c.in("rstd", rstd)}, {.training = training},
                                 c.in("dy", dy), {c.out("dx", dx), add}, c.out("dweight", dweight),
                                 c.out("dbias", dbias));
  });
}
