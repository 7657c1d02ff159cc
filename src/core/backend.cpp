#include "core/backend.h"

#include <dlfcn.h>

#include <atomic>

#include "core/check.h"
#include "core/own_libraries.h"
#include "tapegrad/core/gpu.h"

namespace tapegrad {
namespace {

constinit StartBackend registered = nullptr;
constinit std::atomic<Backend*> running = nullptr;

void load_library() {
  // The driver is asked first, because loading cuBLAS takes most of a second.
  require(dlopen("libcuda.so.1", RTLD_LAZY), "this machine has no NVIDIA driver");
  load_back_end("cuda", "the CUDA Toolkit and cuDNN");
}

/// Why the back end did not start, or nothing if it did. It is tried once.
const std::string& obstacle() {
  static const std::string reason = []() -> std::string {
    try {
      if (registered == nullptr) load_library();
      running = registered();
      return "";
    } catch (const Error& error) {
      return error.what();
    }
  }();
  return reason;
}

}  // namespace

bool register_backend(StartBackend start) noexcept {
  registered = start;
  return true;
}

Backend& backend() {
  require(cuda_available(), "cuda is not available: {}", obstacle());
  return *running;
}

Backend* running_backend() { return running; }

bool cuda_available() { return obstacle().empty(); }

std::string device_name(Device device) {
  return device == cpu ? "cpu" : text("cuda ({})", backend().name());
}

void synchronize(Device device) {
  if (device == cuda) backend().synchronize();
}

}  // namespace tapegrad
