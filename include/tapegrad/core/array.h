#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>

#include "tapegrad/core/device.h"
#include "tapegrad/core/dtype.h"
#include "tapegrad/core/shape.h"

namespace tapegrad {

/// Everything about an array but its values. Strides count elements.
struct Layout {
  Shape shape = {};
  Shape strides = {};
  Dtype dtype = float32;
  Device device = cpu;

  /// The dimensions from the slowest in memory to the fastest.
  Shape order() const;
  /// Whether the elements fill one block, in this order. Dimensions of size 1 fit any order.
  bool has_order(const Shape& order) const;
  /// Whether the elements fill one block, in whatever order.
  bool is_dense() const;
};

/// The usual memory orders for an array of `rank` dimensions: NCHW and NHWC.
Shape row_major(int rank);
Shape channels_last(int rank);

/// A block of memory, with a version that every write through a Tensor or an optimiser raises.
struct Storage {
  std::byte* data = nullptr;
  uint64_t version = 0;
  /// On a GPU, what keeps the memory allocated. A captured graph shares it.
  std::shared_ptr<void> owner = {};
};

/// A strided view of shared storage, for those who write kernels. Like a pointer, a const Array
/// can be written through. A default Array is undefined and stands for "absent".
class Array {
 public:
  Array() = default;

  /// Uninitialised and row-major.
  static Array empty(const Shape& shape, Dtype dtype = float32, Device device = cpu);
  /// Uninitialised, with the dimensions in memory as `order` lists them.
  static Array empty(const Shape& shape, const Shape& order, Dtype dtype, Device device);
  /// Uninitialised and dense, in the order of `like`.
  static Array empty_like(const Layout& like);
  static Array empty_like(const Array& like) { return empty_like(like.layout_); }
  /// A view of memory that the caller owns and keeps alive.
  static Array borrow(void* data, const Layout& layout);

  bool defined() const { return storage_ != nullptr; }
  explicit operator bool() const { return defined(); }

  const Layout& layout() const { return layout_; }
  const Shape& shape() const { return layout_.shape; }
  const Shape& strides() const { return layout_.strides; }
  Dtype dtype() const { return layout_.dtype; }
  Device device() const { return layout_.device; }
  int dim() const { return layout_.shape.size(); }
  int64_t numel() const { return layout_.shape.numel(); }
  /// Here and below, a negative dimension counts from the end.
  int64_t size(int dim) const { return layout_.shape[axis(dim)]; }
  int64_t stride(int dim) const { return layout_.strides[axis(dim)]; }

  bool is_contiguous() const { return layout_.has_order(row_major(dim())); }
  bool is_dense() const { return layout_.is_dense(); }

  /// The first element. T must match the dtype. A const T tells a graph that it is only read.
  template <class T>
  T* data() const {
    if (dtype() != dtype_of<std::remove_const_t<T>>) wrong_type(dtype_of<std::remove_const_t<T>>);
    if constexpr (std::is_const_v<T>) return reinterpret_cast<T*>(bytes_to_read());
    return reinterpret_cast<T*>(bytes());
  }
  const std::byte* bytes_to_read() const {
    if (device() != cpu) report_read();
    return data_;
  }
  std::byte* bytes() const {
    if (device() != cpu) report_use();
    return data_;
  }

  const std::shared_ptr<Storage>& storage() const { return storage_; }
  uint64_t version() const { return storage_ ? storage_->version : 0; }
  void mark_written() const {
    if (device() != cpu) report_use();
    ++storage_->version;
  }

  // Views. They share this array's storage and never copy.

  Array permute(const Shape& dims) const;
  Array transpose(int a, int b) const;
  /// `length` entries of `dim` from `start` on, taking every `step`-th.
  Array narrow(int dim, int64_t start, int64_t length, int64_t step = 1) const;
  Array select(int dim, int64_t index) const;
  Array unsqueeze(int dim) const;
  /// Repeats dimensions of size 1, and adds leading ones, as broadcasting does.
  Array expand(const Shape& shape) const;
  /// The same elements under another shape, if the strides allow that.
  std::optional<Array> try_view(const Shape& shape) const;
  /// As try_view, where the caller knows that the strides allow it.
  Array view(const Shape& shape) const;
  /// Any shape and strides from `offset` elements on. Nothing is checked.
  Array as_strided(const Shape& shape, const Shape& strides, int64_t offset = 0) const;

 private:
  int axis(int dim) const;
  [[noreturn]] void wrong_type(Dtype asked) const;
  /// Lets a graph that is being captured learn which arrays it depends on.
  void report_use() const;
  void report_read() const;

  std::shared_ptr<Storage> storage_;
  std::byte* data_ = nullptr;
  Layout layout_;
};

}  // namespace tapegrad
