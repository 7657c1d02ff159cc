#pragma once

#include <hdf5.h>

#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include "tapegrad/core/dtype.h"

// What the HDF5 reader and writer share.

namespace tapegrad::io::hdf5 {

/// Owns an identifier of any kind.
class Handle {
 public:
  Handle() = default;
  explicit Handle(hid_t id) : id_(id) {}
  Handle(Handle&& other) noexcept : id_(std::exchange(other.id_, H5I_INVALID_HID)) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  operator hid_t() const { return id_; }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// Every call of the library happens while one of these lives. It keeps other threads out, stops
/// the library from printing, and turns its failures into errors that start with `subject`.
class Access {
 public:
  explicit Access(std::string subject = "");
  Access(const Access&) = delete;
  Access& operator=(const Access&) = delete;
  ~Access();

  const std::string& subject() const { return subject_; }

  template <class Status>
  Status check(Status status) const {
    if (status < 0) report();
    return status;
  }
  Handle own(hid_t id) const { return Handle(check(id)); }

  /// The type of `dtype` in memory.
  Handle type(Dtype dtype) const;

 private:
  [[noreturn]] void report() const;

  std::scoped_lock<std::recursive_mutex> lock_;
  std::string subject_;
  H5E_auto2_t printer_ = nullptr;
  void* printer_data_ = nullptr;
};

/// What errors call an object of a file.
std::string subject(const std::string& file, std::string_view object);

}  // namespace tapegrad::io::hdf5
