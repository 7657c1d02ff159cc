#pragma once

#include <cudnn.h>

#include <memory>
#include <span>
#include <vector>

#include "core/check.h"

namespace tapegrad::kernels::gpu {

/// cuDNN works, but does not take what it was given.
struct Refusal : Error {
  using Error::Error;
};

inline void check(cudnnStatus_t status, const char* call) {
  const int category = CUDNN_STATUS_CATEGORY(status);
  if (category == CUDNN_STATUS_NOT_SUPPORTED || category == CUDNN_STATUS_BAD_PARAM) {
    throw Refusal(cudnnGetErrorString(status));
  }
  require(status == CUDNN_STATUS_SUCCESS, "{} failed: {}", call, cudnnGetErrorString(status));
}

/// An object of cuDNN's graph API. It is given its attributes, is finalised, and can then be asked.
class Descriptor {
 public:
  using Name = cudnnBackendAttributeName_t;
  using Type = cudnnBackendAttributeType_t;

  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    cudnnBackendDescriptor_t handle = nullptr;
    check(cudnnBackendCreateDescriptor(type, &handle), "cudnnBackendCreateDescriptor");
    own_ = std::make_shared<Own>(Own{{}, {handle, cudnnBackendDestroyDescriptor}});
  }

  cudnnBackendDescriptor_t handle() const { return own_->handle.get(); }
  /// Keeps the handle valid.
  std::shared_ptr<void> shared() const { return {own_, handle()}; }

  template <class T>
  Descriptor& set(Name name, Type type, const std::vector<T>& values) {
    accept(cudnnBackendSetAttribute(handle(), name, type, std::ssize(values), values.data()));
    return *this;
  }
  template <class T>
  Descriptor& set(Name name, Type type, const T& value) {
    accept(cudnnBackendSetAttribute(handle(), name, type, 1, &value));
    return *this;
  }
  Descriptor& set(Name name, const std::vector<int64_t>& values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }
  Descriptor& set(Name name, std::span<const Descriptor> parts) {
    own_->parts.insert(own_->parts.end(), parts.begin(), parts.end());
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, handles(parts));
  }
  Descriptor& set(Name name, const Descriptor& part) { return set(name, std::span(&part, 1)); }

  Descriptor finalized() {
    accept(cudnnBackendFinalize(handle()));
    return *this;
  }

  template <class T>
  std::vector<T> get(Name name, Type type, int64_t most) const {
    std::vector<T> values(most);
    accept(cudnnBackendGetAttribute(handle(), name, type, most, &most, values.data()));
    values.resize(most);
    return values;
  }
  std::vector<Descriptor> get(Name name, cudnnBackendDescriptorType_t type, int64_t most) const {
    std::vector<Descriptor> parts;
    while (std::ssize(parts) < most) parts.emplace_back(type).own_->parts.push_back(*this);
    accept(cudnnBackendGetAttribute(handle(), name, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, &most,
                                    handles(parts).data()));
    if (most < std::ssize(parts)) parts.erase(parts.begin() + most, parts.end());
    return parts;
  }

 private:
  struct Own {
    /// Those that cuDNN may still refer to.
    std::vector<Descriptor> parts;
    std::unique_ptr<void, cudnnStatus_t (*)(void*)> handle;
  };

  static std::vector<cudnnBackendDescriptor_t> handles(std::span<const Descriptor> parts) {
    std::vector<cudnnBackendDescriptor_t> all;
    for (const Descriptor& part : parts) all.push_back(part.handle());
    return all;
  }

  static void accept(cudnnStatus_t status) { check(status, "planning with cuDNN"); }

  std::shared_ptr<Own> own_;
};

}  // namespace tapegrad::kernels::gpu
