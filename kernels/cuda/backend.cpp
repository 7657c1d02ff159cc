#include "core/backend.h"

#include <memory>

#include "core/check.h"
#include "kernels/cuda/device/faults.h"
#include "kernels/cuda/memory.h"
#include "kernels/cuda/per_thread.h"
#include "kernels/cuda/runtime.h"
#include "kernels/cuda/uploader.h"

namespace tapegrad::kernels::gpu {
namespace {

void require_no_capture(const char* action) {
  require(stream() == queue(),
          "Graph: the function may not {}, because a replay could not; do that outside it", action);
}

class CudaBackend final : public Backend {
 public:
  std::string name() const override { return properties().name; }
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

  void begin_capture() override {
    // A stream of its own, and the thread-local mode, leave other threads free to go on working.
    cudaStream_t capturing = per_thread<new_stream>();
    allocator_.capture_begins();
    const cudaError_t status = cudaStreamBeginCapture(capturing, cudaStreamCaptureModeThreadLocal);
    if (status != cudaSuccess) allocator_.capture_ends();
    check(status, "cudaStreamBeginCapture");
    divert_stream(capturing);
  }

  std::function<void()> end_capture() override {
    cudaGraph_t captured = nullptr;
    const cudaError_t status = cudaStreamEndCapture(stream(), &captured);
    divert_stream(nullptr);
    allocator_.capture_ends();
    check(status, "cudaStreamEndCapture");
    const Owned<cudaGraph_t, cudaError_t> graph(captured, cudaGraphDestroy);
    cudaGraphExec_t instance = nullptr;
    TAPEGRAD_CHECKED(cudaGraphInstantiate, &instance, graph.get(), 0);
    return [instance = std::shared_ptr<CUgraphExec_st>(instance, cudaGraphExecDestroy)] {
      TAPEGRAD_CHECKED(cudaGraphLaunch, instance.get(), queue());
    };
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
