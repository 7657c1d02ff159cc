#include "tapegrad/core/array.h"

#include <algorithm>

#include "core/access.h"
#include "core/allocator.h"
#include "core/check.h"
#include "core/watcher.h"

namespace tapegrad {
namespace {

class OwnedStorage : public Storage {
 public:
  OwnedStorage(Allocator& allocator, int64_t bytes)
      : allocator_(allocator), block_(allocator.allocate(bytes)) {
    data = block_.data;
  }
  OwnedStorage(const OwnedStorage&) = delete;
  OwnedStorage& operator=(const OwnedStorage&) = delete;
  ~OwnedStorage() { allocator_.release(block_); }

 private:
  Allocator& allocator_;
  Block block_;
};

std::shared_ptr<Storage> new_storage(Device device, int64_t bytes) {
  if (device == cpu) return std::make_shared<OwnedStorage>(allocator(cpu), bytes);
  return watcher() != nullptr ? watcher()->allocate(bytes) : gpu_storage(bytes);
}

void report(const Array& x, const std::byte* first, bool writes) {
  if (watcher() == nullptr) return;
  watcher()->use(x.storage());
  if (std::vector<Access>* accesses = AccessScope::current()) {
    accesses->emplace_back(reinterpret_cast<uintptr_t>(first), x.layout(), writes);
  }
}

}  // namespace

Watcher*& watcher() {
  thread_local Watcher* current = nullptr;
  return current;
}

std::shared_ptr<Storage> gpu_storage(int64_t bytes) {
  const auto owner = std::make_shared<OwnedStorage>(allocator(cuda), bytes);
  return std::make_shared<Storage>(Storage{.data = owner->data, .owner = owner});
}

void Array::report_use() const { report(*this, data_, true); }
void Array::report_read() const { report(*this, data_, false); }

Array Array::empty(const Shape& shape, Dtype dtype, Device device) {
  return empty(shape, row_major(shape.size()), dtype, device);
}

Array Array::empty(const Shape& shape, const Shape& order, Dtype dtype, Device device) {
  Array array;
  array.storage_ = new_storage(device, shape.numel() * size_of(dtype));
  array.data_ = array.storage_->data;
  array.layout_ = {.shape = shape, .strides = shape, .dtype = dtype, .device = device};
  int64_t stride = 1;
  for (int i = order.size() - 1; i >= 0; --i) {
    array.layout_.strides[order[i]] = stride;
    stride *= std::max<int64_t>(shape[order[i]], 1);
  }
  return array;
}

Array Array::empty_like(const Layout& like) {
  return empty(like.shape, like.order(), like.dtype, like.device);
}

Array Array::borrow(void* data, const Layout& layout) {
  Array array;
  array.data_ = static_cast<std::byte*>(data);
  array.storage_ = std::make_shared<Storage>(Storage{.data = array.data_});
  array.layout_ = layout;
  return array;
}

int Array::axis(int dim) const {
  const int rank = this->dim();
  require(dim >= -rank && dim < rank, "shape {} has no dimension {}", shape(), dim);
  return dim < 0 ? dim + rank : dim;
}

void Array::wrong_type(Dtype asked) const {
  fail("the elements are {}, but were read as {}", dtype(), asked);
}

}  // namespace tapegrad
