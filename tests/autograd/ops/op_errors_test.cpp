#include <cmath>

#include "support/errors.h"
#include "support/values.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad {
namespace {

using test::integers;

TEST(Ops, RefuseAnUndefinedTensorAndSaySo) {
  const Tensor none;
  const Tensor x = ones({2, 2});
  EXPECT_ERROR(none.item(), "item", "undefined");
  EXPECT_ERROR(none.to_vector(), "to_vector", "undefined");
  EXPECT_ERROR(none.to(float64), "to", "undefined");
  EXPECT_ERROR(none.clone(), "clone", "undefined");
  EXPECT_ERROR(none.reshape({1}), "reshape", "absent");
  EXPECT_ERROR(none.squeeze(), "squeeze", "absent");
  EXPECT_ERROR(none.chunk(2), "chunk", "absent");
  EXPECT_ERROR(none.zero_(), "fill_", "absent");
  EXPECT_ERROR(x.add_(none), "add_", "absent");
  EXPECT_ERROR(randn_like(none), "randn_like", "absent");
  EXPECT_ERROR(sum(none), "sum", "absent");
  EXPECT_ERROR(cat({x, none}), "cat", "absent");
  EXPECT_ERROR((x < none).sum(), "comparison", "absent");
  EXPECT_ERROR((none < 1).sum(), "comparison", "absent");
  EXPECT_ERROR(where(none, x, x), "where", "absent");
  EXPECT_ERROR(embedding(none, x), "embedding", "absent");
  EXPECT_ERROR(snake(x, none), "snake", "absent");
  EXPECT_ERROR(weight_norm(x, none), "weight_norm", "absent");
  EXPECT_ERROR(mse_loss(x, none), "mse_loss", "absent");
  EXPECT_ERROR(window_reverse(none, 2), "window_reverse", "absent");
  EXPECT_ERROR(euler_step(x, none, {}), "euler_step", "absent");
}

TEST(UpsampleConv2d, RefusesShapesThatDoNotMatch) {
  const Tensor x = ones({1, 2, 4, 4});
  EXPECT_ERROR(upsample_conv2d(x, ones({5, 2, 1, 1})), "upsample_conv2d", "(5, 2, 3, 3)");
  EXPECT_ERROR(upsample_conv2d(x, ones({5, 3, 3, 3})), "weight", "(5, 2, 3, 3)", "(5, 3, 3, 3)");
  EXPECT_ERROR(upsample_conv2d(x, ones({5, 2, 3, 3}), ones({2})), "bias", "(5)");
  EXPECT_ERROR(upsample_conv2d(x[0], ones({5, 2, 3, 3})), "upsample_conv2d", "(2, 4, 4)");
}

TEST(Factories, RefuseImpossibleSizesAndRanges) {
  EXPECT_ERROR(zeros({2, -1}), "zeros", "(2, -1)");
  EXPECT_ERROR(randn({-1}), "randn", "negative");
  EXPECT_ERROR(rand({2}, integers), "rand", "int64");
  EXPECT_ERROR(randint(3, 3, {1}), "randint", "3 and 3");
  EXPECT_ERROR(randperm(-1), "randperm", "-1");
  EXPECT_ERROR(arange(0, 5, 0), "arange", "steps of 0");
  EXPECT_ERROR(arange(0, 5, -1), "arange", "from 0 to 5");
  EXPECT_ERROR(linspace(0, 1, -2), "linspace", "-2");
  EXPECT_ERROR(tensor({1, 2, 3}, {2, 2}), "tensor", "(2, 2)", "3 elements");
  EXPECT_ERROR(tensor({{1, 2}, {3, 4, 5}}), "tensor", "2 and 3");
}

TEST(Tensor, RefusesAReadOfTheWrongSizeTypeOrOrder) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(x.item(), "item", "(2, 3)");
  EXPECT_ERROR(x.span<double>(), "span", "float32", "float64");
  EXPECT_ERROR(x.transpose(0, 1).span<float>(), "span", "contiguous");
}

TEST(InPlace, RefusesWhatTheTargetCannotHold) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(x[0].expand({2, 3}).fill_(1), "fill_", "expanded");
  EXPECT_ERROR(x[0].add_(x), "add_", "(2, 3)", "broadcast");
  EXPECT_ERROR(x.mul_(x.to(float64)), "mul_", "float32", "float64");
  EXPECT_ERROR(arange(3).mul_(0.5), "mul_", "fraction");
  EXPECT_ERROR(x.clamp_({}), "clamp_", "minimum");
}

TEST(Views, RefuseSizesThatDoNotFit) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(x.reshape({4, -1}), "reshape", "(4, -1)", "6 elements");
  EXPECT_ERROR(x.reshape({-1, -1}), "reshape", "one size");
  EXPECT_ERROR(zeros({0}).reshape({0, -1}), "reshape", "any size");
  EXPECT_ERROR(x.transpose(0, 1).view({6}), "view", "use reshape");
  EXPECT_ERROR(x.flatten(1, 0), "flatten", "comes after");
  EXPECT_ERROR(x.expand({-1, 2, 3}), "expand", "(-1, 2, 3)");
  EXPECT_ERROR(x.slice(0, 0, 2, 0), "slice", "step");
  EXPECT_ERROR(x.narrow(1, 2, 2), "narrow", "do not fit");
  EXPECT_ERROR(x[2], "select", "index 2");
  EXPECT_ERROR(x.chunk(0), "chunk", "positive");
  EXPECT_ERROR(x.split({1, 1}, 1), "split", "3 entries");
  EXPECT_ERROR(x.split({4, -1}, 1), "split", "3 entries");
}

TEST(CatAndStack, RefuseTensorsThatDoNotMatch) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(cat({}), "cat", "at least one");
  EXPECT_ERROR(cat({x, ones({2, 4})}), "cat", "(2, 3)", "(2, 4)");
  EXPECT_ERROR(cat({x, x.to(int64)}), "cat", "float32", "int64");
  EXPECT_ERROR(stack({x, x[0]}), "stack", "(2, 3)");
}

TEST(Flip, RefusesADimensionGivenTwice) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(flip(x, {1, -1}), "flip", "twice");
}

TEST(Pad, RefusesAmountsThatDoNotFit) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(pad(x, {1}), "pad", "pair");
  EXPECT_ERROR(pad(x, {-2, -2}), "pad", "crops more");
  EXPECT_ERROR(pad(x, {4, 0}, PadMode::circular), "pad", "at most 3");
  EXPECT_ERROR(pad(x, {INT64_MAX, 1}), "pad", "at most");
  EXPECT_ERROR(pad(zeros({0}), {1, 0}, PadMode::replicate), "pad", "at most 0");
}

TEST(Indexing, RefusesIndicesOfTheWrongRangeTypeOrShape) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(embedding(tensor({-1}, integers), x), "embedding", "from 0 to 1", "-1");
  EXPECT_ERROR(embedding(tensor({1}), x), "embedding", "int64", "float32");
  EXPECT_ERROR(gather(x, zeros({3, 1}, integers), 1), "gather", "(3, 1)", "(2, 3)");
  EXPECT_ERROR(index_select(x, 1, zeros({1, 1}, integers)), "index_select", "1 dimension");
  EXPECT_ERROR(index_select(zeros({0}), 0, arange(1)), "index_select", "nothing to index");
  EXPECT_ERROR(one_hot(arange(3), 2), "one_hot", "from 0 to 1");
  EXPECT_ERROR(cross_entropy(x, arange(3)), "cross_entropy", "(2, 3)");
  EXPECT_ERROR(where(x, x, x), "where", "uint8");
}

TEST(MaxPool, ChecksItsIndicesInTheBackward) {
  const Tensor indices = full({1, 1, 1, 1}, 4, integers);
  EXPECT_ERROR(kernels::max_pool2d_backward(ones({1, 1, 1, 1}).array(), indices.array(), 2, {},
                                            Array::empty({1, 1, 2, 2})),
               "max_pool2d", "from 0 to 3", "4");
}

TEST(Reductions, RefuseBadDimensionsTypesAndEmptyInputs) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(sum(x, 2), "sum", "dimension 2");
  EXPECT_ERROR(mean(x, {0, 0}), "mean", "twice");
  EXPECT_ERROR(mean(arange(3)), "mean", "int64");
  EXPECT_ERROR(amin(zeros({2, 0}), 1), "amin", "no values");
  EXPECT_ERROR(argmax(zeros({0}), 0), "argmax", "no values");
}

TEST(Activations, RefuseBadBoundsWidthsAndRates) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(clamp(x, 2, 1), "clamp", "2 and 1");
  EXPECT_ERROR(glu(x), "glu", "even", "(2, 3)");
  EXPECT_ERROR(dropout(x, NAN), "dropout", "from 0 to 1");
}

TEST(Losses, RefuseMismatchedTargetsAndBadOptions) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(mse_loss(x, x[0]), "mse_loss", "(2, 3)");
  EXPECT_ERROR(l1_loss(x, x.to(float64)), "l1_loss", "float64");
  EXPECT_ERROR(huber_loss(x, x, 0), "huber_loss", "delta");
  EXPECT_ERROR(cross_entropy(x, arange(2), 2), "cross_entropy", "label_smoothing");
}

TEST(Norms, RefuseParametersAndOptionsThatDoNotFit) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(layer_norm(x, ones({2})), "layer_norm", "weight");
  EXPECT_ERROR(layer_norm(x, ones({3}), ones({2, 3})), "layer_norm", "bias");
  EXPECT_ERROR(rms_norm(x, {}, -1), "rms_norm", "eps");
  EXPECT_ERROR(weight_norm(x, ones({2})), "weight_norm", "size 1");
  EXPECT_ERROR(batch_norm(x, {}, {}, {}, {}), "batch_norm", "running_mean");
  EXPECT_ERROR(batch_norm(x, {}, {}, {}, {}, {.training = true, .momentum = 2}), "batch_norm",
               "momentum");
}

TEST(Snake, RefusesAnAlphaOfTheWrongSize) {
  const Tensor x = ones({2, 3});
  EXPECT_ERROR(snake(x, ones({2})), "snake", "alpha");
}

TEST(Resampling, RefusesBadRanksModesAndSizes) {
  const Tensor x = ones({1, 3, 4, 4});
  EXPECT_ERROR(resample1d(x, 3), "resample1d", "3 dimensions");
  EXPECT_ERROR(resample1d(x[0], 3, Interpolation::bicubic), "resample1d", "bicubic");
  EXPECT_ERROR(resample1d(x[0], INT64_MAX), "resample1d", "too many");
  EXPECT_ERROR(interp2d(x, {1, 2, 3}), "interp2d", "1 or 2 values");
}

TEST(Pools, RefuseWindowsThatDoNotFit) {
  const Tensor x = ones({1, 3, 4, 4});
  EXPECT_ERROR(avg_pool2d(x, 5), "avg_pool2d", "does not fit");
  EXPECT_ERROR(max_pool2d(x, 2, {.stride = 0}), "max_pool2d", "stride");
  EXPECT_ERROR(adaptive_avg_pool2d(x.narrow(2, 0, 0), 1), "adaptive_avg_pool2d", "empty");
}

TEST(ImageOps, RefuseSizesTypesAndStatisticsThatDoNotFit) {
  const Tensor x = ones({1, 3, 4, 4});
  EXPECT_ERROR(pixel_shuffle(x, 2), "pixel_shuffle", "multiple of 4");
  EXPECT_ERROR(pixel_unshuffle(x, 0), "pixel_unshuffle", "factor");
  EXPECT_ERROR(window_reverse(x, 8), "window_reverse", "whole images");
  EXPECT_ERROR(window_reverse(x, 2), "window_reverse", "whole images");
  EXPECT_ERROR(image_normalize(x, {0, 0}, {1}), "image_normalize", "1 or 3");
  EXPECT_ERROR(image_normalize(x, {0}, {0}), "image_normalize", "deviation");
  EXPECT_ERROR(image_from_u8(x), "image_from_u8", "uint8");
}

TEST(DiffusionOps, RefuseOptionsOutOfRange) {
  const Tensor x = ones({1, 3, 4, 4});
  EXPECT_ERROR(timestep_embedding(ones({1}), 2, {.freq_shift = 1}), "timestep_embedding",
               "freq_shift");
  EXPECT_ERROR(ddim_step(x, x, {.alpha = 2}), "ddim_step", "from 0 to 1");
}

}  // namespace
}  // namespace tapegrad
