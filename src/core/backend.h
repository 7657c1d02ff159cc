#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>

#include "core/allocator.h"

namespace tapegrad {

/// What the CUDA library gives the rest, apart from the kernels that it puts in their slots. The
/// work of all threads goes into one queue and runs in order, so memory can be reused at once.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  virtual std::string name() const = 0;
  /// Bytes that tell this GPU from any other.
  virtual std::string serial() const = 0;
  virtual Allocator& allocator() = 0;

  /// Returns as soon as `from` may be overwritten, without waiting for the queue.
  virtual void upload(const std::byte* from, std::byte* to, int64_t bytes) = 0;
  virtual void download(const std::byte* from, std::byte* to, int64_t bytes) = 0;
  virtual void synchronize() = 0;

  /// Until end_capture, this thread's work is put aside rather than queued, and the three calls
  /// above are errors.
  virtual void begin_capture() = 0;
  /// Returns what queues that work, as often as it is called.
  virtual std::function<void()> end_capture() = 0;
};

using StartBackend = Backend* (*)();

/// The library calls this while it is loaded. `start` runs on first use, and throws an Error if no
/// GPU works.
bool register_backend(StartBackend start) noexcept;

/// Loads and starts the back end, or throws an Error that says why that failed.
Backend& backend();

/// The back end if it has been started, and else null.
Backend* running_backend();

}  // namespace tapegrad
