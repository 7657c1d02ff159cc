#pragma once

#include <dlpack/dlpack.h>

#include <memory>

#include "check.h"
#include "tapegrad/core/array.h"

namespace tapegrad::capi {

/// A view of the tensor's memory. A description that no array can have is an error.
Array borrow(const Check& check, const char* name, const DLTensor& tensor);

/// The bytes from an array's first element to the end of its last.
int64_t extent(const Array& array);

struct CallDeleter {
  void operator()(DLManagedTensor* tensor) const { tensor->deleter(tensor); }
};
using ManagedTensor = std::unique_ptr<DLManagedTensor, CallDeleter>;

/// A tensor that shares the array's storage, and keeps it alive.
ManagedTensor lend(const Array& array);

}  // namespace tapegrad::capi
