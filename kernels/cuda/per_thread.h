#pragma once

#include <mutex>
#include <vector>

namespace tapegrad::kernels::gpu {

/// The calling thread's own result of `Create`. When the thread ends, that passes to a later one.
/// It is never destroyed: that would wait for the whole GPU, and spoil another thread's capture.
template <auto Create>
auto per_thread() {
  using Handle = decltype(Create());
  static std::mutex mutex;
  static auto* const idle = new std::vector<Handle>;

  struct Lease {
    Lease() {
      const std::scoped_lock lock(mutex);
      if (idle->empty()) idle->push_back(Create());
      handle = idle->back();
      idle->pop_back();
    }
    Lease(const Lease&) = delete;
    Lease& operator=(const Lease&) = delete;
    ~Lease() {
      const std::scoped_lock lock(mutex);
      idle->push_back(handle);
    }

    Handle handle;
  };
  thread_local const Lease lease;
  return lease.handle;
}

}  // namespace tapegrad::kernels::gpu
