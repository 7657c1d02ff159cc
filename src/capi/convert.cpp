#include "convert.h"

#include <algorithm>

namespace tapegrad::capi {
namespace {

constexpr int64_t most_bytes = int64_t{1} << 52;

DLDataType to_dlpack(Dtype dtype) {
  const DLDataTypeCode code = is_floating(dtype) ? kDLFloat : (dtype == int64 ? kDLInt : kDLUInt);
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * size_of(dtype)), 1};
}

Dtype checked_dtype(const Check& check, const char* name, DLDataType given) {
  constexpr std::array known = {float32, float64, int64, uint8};
  const auto* found = std::ranges::find_if(known, [&](Dtype dtype) {
    const DLDataType type = to_dlpack(dtype);
    return type.code == given.code && type.bits == given.bits && type.lanes == given.lanes;
  });
  check.that(found != known.end(),
             "{} must be float32, float64, int64 or uint8, but has type code {}, {} bits and {} "
             "lanes",
             name, given.code, given.bits, given.lanes);
  return *found;
}

Layout checked_layout(const Check& check, const char* name, const DLTensor& tensor) {
  const int device = tensor.device.device_type;
  check.that(device == kDLCPU || device == kDLCUDAHost,
             "{} must be on the CPU, but has device type {}", name, device);
  check.that(tensor.ndim >= 0 && tensor.ndim <= max_rank,
             "{} must have 0 to {} dimensions, but has {}", name, max_rank, tensor.ndim);
  check.that(tensor.shape != nullptr || tensor.ndim == 0, "the shape of {} is null", name);
  Layout layout = {.shape = Shape(std::span<const int64_t>(tensor.shape, tensor.ndim)),
                   .strides = Shape::filled(tensor.ndim, 1),
                   .dtype = checked_dtype(check, name, tensor.dtype)};

  // In doubles, which cannot overflow.
  const auto item = static_cast<double>(size_of(layout.dtype));
  double packed = 1;
  double last = 0;
  const bool empty = std::ranges::count(layout.shape, 0) > 0;
  for (int dim = tensor.ndim - 1; dim >= 0; --dim) {
    const int64_t size = layout.shape[dim];
    check.that(size >= 0, "{} has a negative size in its shape {}", name, layout.shape);
    // A stride that is never taken may hold anything.
    if (size > 1 && !empty) {
      const int64_t stride = tensor.strides ? tensor.strides[dim] : static_cast<int64_t>(packed);
      check.that(stride >= 0, "the strides of {} must not be negative, but one is {}", name,
                 stride);
      layout.strides[dim] = stride;
      last += static_cast<double>(size - 1) * static_cast<double>(stride);
    }
    packed *= static_cast<double>(std::max<int64_t>(size, 1));
    check.that(std::max(packed, last) * item < most_bytes,
               "{} {} spans more memory than can be addressed", name, layout.shape);
  }
  return layout;
}

struct Loan {
  Array array;
  Layout layout = array.layout();
  DLManagedTensor tensor = {};
};

}  // namespace

Array borrow(const Check& check, const char* name, const DLTensor& tensor) {
  const Layout layout = checked_layout(check, name, tensor);
  if (layout.shape.numel() == 0) return Array::empty(layout.shape, layout.dtype);
  check.that(tensor.data != nullptr, "the data of {} is null", name);
  check.that(tensor.byte_offset < most_bytes, "the byte offset {} of {} is beyond any memory",
             tensor.byte_offset, name);
  std::byte* first = static_cast<std::byte*>(tensor.data) + tensor.byte_offset;
  check.that(reinterpret_cast<uintptr_t>(first) % size_of(layout.dtype) == 0,
             "the data of {} must be aligned to {} bytes", name, size_of(layout.dtype));
  return Array::borrow(first, layout);
}

int64_t extent(const Array& array) {
  if (array.numel() == 0) return 0;
  int64_t last = 0;
  for (int dim = 0; dim < array.dim(); ++dim) last += (array.size(dim) - 1) * array.stride(dim);
  return (last + 1) * size_of(array.dtype());
}

ManagedTensor lend(const Array& array) {
  auto* loan = new Loan{array};
  loan->tensor = {
      .dl_tensor = {.data = array.bytes(),
                    .device = {kDLCPU, 0},
                    .ndim = array.dim(),
                    .dtype = to_dlpack(array.dtype()),
                    .shape = loan->layout.shape.begin(),
                    .strides = loan->layout.strides.begin(),
                    .byte_offset = 0},
      .manager_ctx = loan,
      .deleter = [](DLManagedTensor* self) { delete static_cast<Loan*>(self->manager_ctx); }};
  return ManagedTensor(&loan->tensor);
}

}  // namespace tapegrad::capi
