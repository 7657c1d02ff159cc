#include "core/backend.h"

#include <utility>

#include "core/check.h"
#include "kernels/cuda/device/faults.h"
#include "kernels/cuda/graph/schedule.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/uploader.h"

namespace tapegrad::kernels::gpu {
namespace {

thread_local std::vector<Job> captured_jobs;

void require_no_capture(const char* action) {
  require(!is_recording(),
          "Graph: the function may not {}, because a replay could not; do that outside it", action);
}

class CudaBackend final : public Backend {
 public:
  std::string name() const override { return properties().name; }
  std::string serial() const override { return {properties().uuid.bytes, sizeof(cudaUUID_t)}; }
  Allocator& allocator() override { return allocator_; }

  void upload(const std::byte* from, std::byte* to, int64_t bytes) override {
    require_no_capture("copy a tensor from the host");
    uploader_.upload(from, to, bytes);
  }

  void download(const std::byte* from, std::byte* to, int64_t bytes) override {
    require_no_capture("read a tensor on the host");
    TAPEGRAD_CHECKED(cudaMemcpyAsync, to, from, bytes, cudaMemcpyDeviceToHost, queue());
    synchronize();
  }

  void synchronize() override {
    require_no_capture("wait for the GPU");
    TAPEGRAD_CHECKED(cudaStreamSynchronize, queue());
    report_faults();
  }

  void begin_capture() override { record_into(&captured_jobs); }

  std::function<void()> end_capture() override {
    record_into(nullptr);
    const DeviceAllocator::NoFreeing no_freeing(allocator_);
    return instantiate(std::exchange(captured_jobs, {}));
  }

 private:
  DeviceAllocator allocator_;
  Uploader uploader_;
};

Backend* start() {
  const cudaDeviceProp& gpu = properties();
  require((10 * gpu.major) + gpu.minor >= 75,
          "the {} has compute capability {}.{}, but 7.5 is needed", std::string(gpu.name),
          gpu.major, gpu.minor);
  prepare_faults();
  // Never destroyed, because a user's static tensors may outlive any static of ours.
  return new CudaBackend;
}

const bool registered = register_backend(start);

}  // namespace
}  // namespace tapegrad::kernels::gpu
