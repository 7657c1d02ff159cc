#include "tapegrad/train/processes.h"

#include <algorithm>
#include <new>

#include "core/check.h"
#include "core/parallel.h"
#include "io/file.h"
#include "nn/module/module_tree.h"
#include "tapegrad/autograd/ops/factories.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/kernels/copy.h"
#include "tapegrad/nn/audio/quantizer.h"
#include "train/distributed/group.h"

namespace tapegrad::train {
namespace {

/// Zeros like each of some tensors, end to end in one vector, so that one exchange carries them
/// all.
struct Bundle {
  Bundle(const std::vector<Tensor>& likes, Dtype dtype, Device device) {
    int64_t count = 0;
    for (const Tensor& like : likes) count += like.numel();
    whole = zeros({count}, {.dtype = dtype, .device = device});
    int64_t offset = 0;
    for (const Tensor& like : likes) {
      const Shape strides = like.array().is_dense() ? like.array().strides()
                                                    : Array::empty_like(like.array()).strides();
      pieces.emplace_back(whole.array().as_strided(like.shape(), strides, offset));
      offset += like.numel();
    }
  }

  Tensor whole;
  std::vector<Tensor> pieces;
};

/// Sums each process's numbers.
std::vector<int64_t> totals(Group& group, const std::vector<int64_t>& own) {
  const Tensor all = tensor(own, {.dtype = float64});
  group.sum(all.array());
  return all.to_vector<int64_t>();
}

void check_total(const char* op, int64_t samples) {
  if (samples == 0) throw JointError(text("Processes::{}: no process has any samples", op));
}

void check_samples(const char* op, int64_t samples) {
  require(samples >= 0, "Processes::{}: samples cannot be negative, but is {}", op, samples);
}

/// A parameter that no process has a gradient for is left without one. Returns everyone's samples.
int64_t average_parameters(Group& group, const std::vector<Tensor>& parameters, int64_t samples) {
  const auto contributes = [&](const Tensor& x) { return samples > 0 && x.grad().defined(); };
  std::vector<int64_t> counts(parameters.size());
  std::ranges::transform(parameters, counts.begin(), contributes);
  counts.push_back(samples);
  counts = totals(group, counts);
  check_total("average_gradients", counts.back());

  std::vector<Tensor> used;
  for (size_t i = 0; i < parameters.size(); ++i) {
    counts[i] > 0 ? used.push_back(parameters[i]) : parameters[i].zero_grad();
  }
  if (used.empty()) return counts.back();
  const bool is_wide = std::ranges::count(used, float64, &Tensor::dtype) > 0;
  const Bundle bundle(used, is_wide ? float64 : float32, used.front().device());
  for (size_t i = 0; i < used.size(); ++i) {
    if (contributes(used[i])) bundle.pieces[i].copy_(used[i].grad());
  }
  bundle.whole.mul_(static_cast<double>(samples) / static_cast<double>(counts.back()));
  group.sum(bundle.whole.array());
  for (size_t i = 0; i < used.size(); ++i) used[i].set_grad(bundle.pieces[i].to(used[i].options()));
  return counts.back();
}

/// In place. In float64, float32 values that all processes agree on stay exactly as they are.
void average(Group& group, const std::vector<Tensor>& values, int64_t samples, int64_t total) {
  if (values.empty()) return;
  const Bundle bundle(values, float64, values.front().device());
  for (size_t i = 0; i < values.size() && samples > 0; ++i) bundle.pieces[i].copy_(values[i]);
  bundle.whole.mul_(static_cast<double>(samples));
  group.sum(bundle.whole.array());
  bundle.whole.div_(static_cast<double>(total));
  for (size_t i = 0; i < values.size(); ++i) values[i].copy_(bundle.pieces[i]);
}

void take_from_first(Group& group, const Tensor& x) {
  const Array on_host = Array::empty(x.shape(), x.dtype());
  kernels::copy(x.array(), on_host);
  group.broadcast(on_host);
  x.copy_(Tensor(on_host));
}

}  // namespace

Processes::Processes() : group_(Group::join()) {
  if (group_ != nullptr) set_num_threads(std::min(num_threads(), group_->threads()));
}

int Processes::rank() const { return group_ != nullptr ? group_->rank() : 0; }
int Processes::size() const { return group_ != nullptr ? group_->size() : 1; }

BatchPart Processes::part(int64_t batch_size) const {
  require(batch_size >= 0, "Processes::part: the batch size cannot be negative, but is {}",
          batch_size);
  const int64_t first = share(batch_size, size(), rank());
  return {.first = first, .count = share(batch_size, size(), rank() + 1) - first};
}

void Processes::broadcast(nn::Module& model) const {
  if (group_ == nullptr) return;
  for (const Tensor& x : model.parameters()) take_from_first(*group_, x);
  for (const Tensor& x : model.buffers()) take_from_first(*group_, x);
}

void Processes::average_gradients(nn::Module& model, int64_t samples) const {
  check_samples("average_gradients", samples);
  if (group_ == nullptr) return;
  const NoGrad no_grad;
  const int64_t total = average_parameters(*group_, model.parameters(), samples);
  std::vector<Tensor> statistics;
  for (const Tensor& x : nn::ModuleTree::of(model).tensors({nn::ModuleTree::Role::buffer})) {
    is_floating(x.dtype()) ? statistics.push_back(x) : take_from_first(*group_, x);
  }
  average(*group_, statistics, samples, total);
  model.apply<nn::Codebook>([&](nn::Codebook& quantizer) {
    quantizer.pool_notes([&](const Tensor& own) { return gather(own); });
  });
}

Tensor Processes::mean(const Tensor& value, int64_t samples) const {
  check_samples("mean", samples);
  require(value.defined() && is_floating(value.dtype()),
          "Processes::mean: the value must be a tensor of floats");
  if (group_ == nullptr) return value.detach();
  const int64_t total = totals(*group_, {samples}).front();
  check_total("mean", total);
  Tensor result = value.detach().clone();
  average(*group_, {result}, samples, total);
  return result;
}

Tensor Processes::gather(const Tensor& value) const {
  require(value.defined(), "Processes::gather: the tensor is undefined");
  if (group_ == nullptr) return value.detach().unsqueeze(0).clone();
  const Array own = kernels::contiguous(kernels::to(value.array(), cpu));
  const std::string all = group_->gather_alike(io::bytes_of("Processes::gather", own));
  Shape shape = own.shape();
  shape.insert(0, size());
  return tensor_from_host(all.data(), shape.numel(), own.dtype(), shape, value.options());
}

std::vector<std::string> Processes::gather(const std::string& value) const {
  return group_ != nullptr ? group_->gather(value) : std::vector{value};
}

bool Processes::any(bool value) const {
  return group_ != nullptr ? totals(*group_, {value ? 1 : 0}).front() > 0 : value;
}

void Processes::together(const std::function<void()>& work) const {
  require(work, "Processes::together: the function is empty");
  if (group_ == nullptr) return work();
  try {
    work();
  } catch (const JointError&) {
    throw;
  } catch (const std::bad_alloc&) {
    group_->fail_together("out of memory");
  } catch (const std::exception& error) {
    group_->fail_together(error.what());
  }
  any(false);  // Another may have failed since the last exchange.
}

}  // namespace tapegrad::train
