#include "kernels/cuda/device/faults.h"

#include <atomic>

#include "kernels/cuda/runtime.h"
#include "kernels/portable/portable.h"
#include "kernels/slots/index.h"

namespace tapegrad::kernels::gpu {
namespace {

struct Fault {
  int64_t index = 0;
  int64_t limit = 0;
  /// Null while there is no fault. The GPU only passes this pointer on.
  const char* op = nullptr;
};

/// In pinned host memory, which the GPU touches only when there is a fault.
Fault* first_fault = nullptr;

/// As an array that is written, so that the checks of a graph keep their order.
Fault* fault_to_write() {
  static const auto* const array = new Array(Array::borrow(
      first_fault, {.shape = {sizeof(Fault)}, .strides = {1}, .dtype = uint8, .device = cuda}));
  return reinterpret_cast<Fault*>(array->bytes());
}

void check_indices(const Array& index, const int64_t& limit, const char* const& op) {
  const auto* values = index.data<const int64_t>();
  const Loop loop(index);
  const int64_t count = loop.count;
  Fault* fault = fault_to_write();
  reduce_rows(
      1, count, count,
      [=] TAPEGRAD_HD(int64_t /*row*/, int64_t j) {
        const int64_t value = values[loop[j][0]];
        return value >= 0 && value < limit ? count : j;
      },
      [] TAPEGRAD_HD(int64_t a, int64_t b) { return a < b ? a : b; },
      [=] TAPEGRAD_HD(int64_t /*row*/, int64_t j) {
        if (j < count && fault->op == nullptr) *fault = {values[loop[j][0]], limit, op};
      });
}

const bool check_indices_filled = slots::check_indices.set_plain(cuda, check_indices);

}  // namespace

void prepare_faults() {
  void* memory = nullptr;
  TAPEGRAD_CHECKED(cudaHostAlloc, &memory, sizeof(Fault), cudaHostAllocMapped);
  auto* fault = first_fault = static_cast<Fault*>(memory);
  for_each(1, 1, [=] TAPEGRAD_HD(int64_t /*only*/) { *fault = {}; });
  TAPEGRAD_CHECKED(cudaStreamSynchronize, queue());
}

void report_faults() {
  const char* op = std::atomic_ref(first_fault->op).load();
  if (op == nullptr) return;
  const Fault fault = *first_fault;
  std::atomic_ref(first_fault->op).store(nullptr);
  fail("{}: an index must be from 0 to {}, but is {}", op, fault.limit - 1, fault.index);
}

}  // namespace tapegrad::kernels::gpu
