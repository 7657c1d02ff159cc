// The calls of the CUDA runtime that the back end makes.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <memory>
#include <mutex>
#include <string_view>
#include <utility>
#include <vector>

#include "cuda/simulator/graph.h"
#include "tapegrad/core/memory.h"

using simulator::Work;

// NOLINTBEGIN(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
struct CUgraphExec_st {
  std::shared_ptr<const std::vector<Work>> work;
};

struct CUstream_st {
  std::deque<Work> waiting;
  uint64_t done = 0;
  cudaGraph_t capture = nullptr;

  uint64_t end() const { return done + waiting.size(); }

  void run_until(uint64_t position) {
    while (done < position) {
      const Work work = std::move(waiting.front());
      waiting.pop_front();
      ++done;
      work.run();
    }
  }
};

struct CUevent_st {
  cudaStream_t stream = nullptr;
  uint64_t position = 0;

  void run() const {
    if (stream != nullptr) stream->run_until(position);
  }
};

namespace simulator {
namespace {

struct Gpu {
  std::recursive_mutex mutex;
  std::vector<cudaStream_t> streams;
  /// Blocks that were freed since the host last waited for that.
  int freed = 0;
  int captures = 0;
};

Gpu& gpu() {
  static auto* const only = new Gpu;
  return *only;
}

thread_local cudaGraph_t own_capture = nullptr;

bool is_set(const char* variable, std::string_view value) {
  const char* found = std::getenv(variable);
  return found != nullptr && found == value;
}

void wait_for(const CUevent_st& event) {
  const std::scoped_lock lock(gpu().mutex);
  open_memory(true);
  event.run();
  open_memory(false);
}

// Each block goes back when its array does, so that a later use is caught.
const bool uncached = (tapegrad::set_memory_reuse(tapegrad::MemoryReuse::none), true);

}  // namespace

void enqueue(cudaStream_t stream, Work work) {
  const std::scoped_lock lock(gpu().mutex);
  if (stream->capture != nullptr) {
    stream->capture->add(std::move(work));
  } else {
    stream->waiting.push_back(std::move(work));
  }
}

void enqueue(cudaStream_t stream, const std::string& name, const std::function<void()>& call) {
  enqueue(stream, {[call] { return call(), 0; }, name});
}

bool breaks_capture() {
  if (own_capture != nullptr) own_capture->is_spoilt = true;
  return own_capture != nullptr;
}

bool runs_backwards() {
  static const bool backwards = is_set("SIMULATED_GPU_ORDER", "backwards");
  return backwards;
}

bool libraries_do(std::string_view fault) { return is_set("SIMULATED_GPU_LIBRARIES", fault); }

}  // namespace simulator

using namespace simulator;

cudaError_t cudaGetLastError() { return cudaSuccess; }

const char* cudaGetErrorString(cudaError_t error) {
  return error == cudaErrorInvalidValue ? "invalid argument" : "not permitted during a capture";
}

cudaError_t cudaGetDeviceCount(int* count) {
  *count = 1;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  std::ranges::copy("simulated, not a GPU", properties->name);
  properties->major = 9;
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  const std::scoped_lock lock(gpu().mutex);
  *free = *total = free_memory();
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** data, size_t bytes) {
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  const std::scoped_lock lock(gpu().mutex);
  *data = take_memory(bytes);
  return *data != nullptr ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* data) {
  const std::scoped_lock lock(gpu().mutex);
  if (gpu().captures > 0) std::abort();  // It waits for the whole GPU, and its result is ignored.
  // The first stream is the queue, where what is waiting may still use the block.
  cudaStream_t queue = gpu().streams.at(0);
  enqueue(queue, "free", [=] { give_memory(data); });
  if (++gpu().freed % 32 == 0) wait_for({queue, queue->end()});
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** data, size_t bytes, unsigned /*flags*/) {
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  *data = take_pinned_memory(bytes);
  return cudaSuccess;
}

cudaError_t cudaMemsetAsync(void* data, int value, size_t bytes, cudaStream_t stream) {
  enqueue(stream, "memset", [=] { std::memset(data, value, bytes); });
  return cudaSuccess;
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                            cudaStream_t stream) {
  if (is_device_memory(to) == (kind == cudaMemcpyDeviceToHost) ||
      is_device_memory(from) == (kind == cudaMemcpyHostToDevice)) {
    return cudaErrorInvalidValue;
  }
  enqueue(stream, "memcpy", [=] { std::memcpy(to, from, bytes); });
  return cudaSuccess;
}

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned /*flags*/) {
  const std::scoped_lock lock(gpu().mutex);
  *stream = gpu().streams.emplace_back(new CUstream_st);
  return cudaSuccess;
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  const std::scoped_lock lock(gpu().mutex);
  if (stream != nullptr) wait_for({stream, stream->end()});
  return cudaSuccess;
}

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned /*flags*/) {
  *event = new CUevent_st;
  return cudaSuccess;
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  const std::scoped_lock lock(gpu().mutex);
  *event = {stream, stream->end()};
  return cudaSuccess;
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  if (breaks_capture()) return cudaErrorStreamCaptureUnsupported;
  wait_for(*event);
  return cudaSuccess;
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event, unsigned /*flags*/) {
  enqueue(stream, "wait", [recorded = *event] { recorded.run(); });
  return cudaSuccess;
}

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode /*mode*/) {
  const std::scoped_lock lock(gpu().mutex);
  if (stream->capture != nullptr) return cudaErrorIllegalState;
  own_capture = stream->capture = new CUgraph_st;
  ++gpu().captures;
  return cudaSuccess;
}

cudaError_t cudaStreamUpdateCaptureDependencies(cudaStream_t stream, cudaGraphNode_t* nodes,
                                                const cudaGraphEdgeData* /*edges*/, size_t count,
                                                unsigned flags) {
  if (stream->capture == nullptr || flags != cudaStreamSetCaptureDependencies)
    return cudaErrorIllegalState;
  stream->capture->awaited.assign(nodes, nodes + count);
  return cudaSuccess;
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* /*status*/,
                                     unsigned long long* /*id*/, cudaGraph_t* /*graph*/,
                                     const cudaGraphNode_t** nodes,
                                     const cudaGraphEdgeData** /*edges*/, size_t* count) {
  if (stream->capture == nullptr) return cudaErrorIllegalState;
  *nodes = stream->capture->awaited.data();
  *count = stream->capture->awaited.size();
  return cudaSuccess;
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  const std::scoped_lock lock(gpu().mutex);
  if (own_capture == nullptr || stream->capture != own_capture) return cudaErrorIllegalState;
  std::unique_ptr<CUgraph_st> captured(own_capture);
  own_capture = stream->capture = nullptr;
  --gpu().captures;
  if (captured->is_spoilt) return cudaErrorStreamCaptureInvalidated;
  *graph = captured.release();
  return cudaSuccess;
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* instance, cudaGraph_t graph,
                                 unsigned long long /*flags*/) {
  *instance = new CUgraphExec_st{std::make_shared<const std::vector<Work>>(graph->in_order())};
  return cudaSuccess;
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t instance, cudaStream_t stream) {
  enqueue(stream, "graph", [all = instance->work] { run_graph(*all); });
  return cudaSuccess;
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  delete graph;
  return cudaSuccess;
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t instance) {
  delete instance;
  return cudaSuccess;
}
// NOLINTEND(readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
