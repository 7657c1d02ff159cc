#include "call.h"

#include <cstdio>
#include <new>

#include "convert.h"
#include "tapegrad/core/memory.h"
#include "tapegrad/core/threads.h"
#include "tapegrad/nn/diffusion/sampler.h"

namespace tapegrad::capi {
namespace {

// Of a fixed size, so that reporting a failure cannot fail.
thread_local std::array<char, 4096> message;

TapegradStatus report(TapegradStatus status, const char* what) {
  std::snprintf(message.data(), message.size(), "%s", what);
  return status;
}

/// Whether each dimension steps over all that the faster ones cover.
bool has_distinct_elements(const Array& array) {
  const Shape order = array.layout().order();
  int64_t covered = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    const int dim = static_cast<int>(order[i]);
    if (array.size(dim) <= 1) continue;
    if (array.stride(dim) < covered) return false;
    covered += (array.size(dim) - 1) * array.stride(dim);
  }
  return true;
}

/// Arrays with gaps may interleave, so of those only the ones that start together are caught.
bool surely_overlap(const Array& a, const Array& b) {
  if (a.bytes() > b.bytes()) return surely_overlap(b, a);
  const bool starts_within = b.bytes() < a.bytes() + extent(a);
  return starts_within && (a.is_dense() || a.bytes() == b.bytes());
}

}  // namespace

Call::Call(const char* function, Results results) : check_(function), results_(results) {
  for (DLManagedTensor** result : results) {
    if (result != nullptr) *result = nullptr;
  }
  if (results.size() > 0) required("the place for the result", *results.begin());
}

Array Call::take(const char* name, const DLTensor* tensor, bool written) {
  if (tensor == nullptr) return {};
  Array array = borrow(check_, name, *tensor);
  check_.that(!written || has_distinct_elements(array),
              "{} is written, so its elements must not overlap, but it is {} with strides {}", name,
              array.shape(), array.strides());
  for (const Taken& other : taken_) {
    check_.that(written == other.written || !surely_overlap(array, other.array),
                "{} is written, so it must not overlap {}", written ? name : other.name,
                written ? other.name : name);
  }
  taken_.push_back({name, array, written});
  return array;
}

void Call::deliver(std::span<const Array> arrays) const {
  std::vector<ManagedTensor> tensors;
  tensors.reserve(arrays.size());
  for (const Array& array : arrays) tensors.push_back(lend(array));
  auto tensor = tensors.begin();
  for (DLManagedTensor** result : results_) {
    if (result != nullptr) *result = tensor->release();
    ++tensor;
  }
}

TapegradStatus succeeded() noexcept { return report(TAPEGRAD_OK, ""); }

TapegradStatus failed() noexcept {
  try {
    throw;
  } catch (const Cancelled& error) {
    return report(TAPEGRAD_CANCELLED, error.what());
  } catch (const std::bad_alloc&) {
    return report(TAPEGRAD_ERROR, "out of memory");
  } catch (const std::exception& error) {
    return report(TAPEGRAD_ERROR, error.what());
  } catch (...) {
    return report(TAPEGRAD_ERROR, "a callback threw an exception of an unknown type");
  }
}

}  // namespace tapegrad::capi

using namespace tapegrad;
using capi::Call;
using capi::guard;

const char* tapegrad_last_error() { return capi::message.data(); }

TapegradStatus tapegrad_set_num_threads(int64_t count) {
  return guard(__func__, {}, [&](Call& c) { set_num_threads(c.small("count", count)); });
}

TapegradStatus tapegrad_release_cached_memory() {
  return guard(__func__, {}, [](Call&) { release_cached_memory(); });
}
