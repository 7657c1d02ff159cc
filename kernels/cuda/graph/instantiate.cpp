#include <exception>
#include <memory>

#include "kernels/cuda/graph/schedule.h"
#include "kernels/cuda/per_thread.h"
#include "kernels/cuda/runtime.h"

#if CUDART_VERSION < 13000  // These forms had other names.
#define cudaStreamGetCaptureInfo cudaStreamGetCaptureInfo_v3
#define cudaStreamUpdateCaptureDependencies cudaStreamUpdateCaptureDependencies_v2
#endif

namespace tapegrad::kernels::gpu {
namespace {

using Nodes = std::vector<cudaGraphNode_t>;

/// The libraries add their nodes only by way of a stream. So all go through one that is capturing,
/// and is told before each what that has to wait for.
void add_nodes(std::span<const Launch> launches, std::span<const Job> jobs, cudaStream_t stream) {
  std::vector<Nodes> ends;
  for (size_t i = 0; i < launches.size(); ++i) {
    Nodes awaited;
    for (const int earlier : launches[i].after) {
      awaited.insert(awaited.end(), ends[earlier].begin(), ends[earlier].end());
    }
    TAPEGRAD_CHECKED(cudaStreamUpdateCaptureDependencies, stream, awaited.data(), nullptr,
                     awaited.size(), cudaStreamSetCaptureDependencies);
    jobs[i].start(stream);
    cudaStreamCaptureStatus status{};
    const cudaGraphNode_t* last = nullptr;
    const cudaGraphEdgeData* edges = nullptr;
    size_t count = 0;
    TAPEGRAD_CHECKED(cudaStreamGetCaptureInfo, stream, &status, nullptr, nullptr, &last, &edges,
                     &count);
    ends.emplace_back(last, last + count);
  }
}

}  // namespace

std::function<void()> instantiate(std::span<const Job> jobs) {
  const std::vector<Launch> launches = schedule(jobs);
  const auto joint_jobs = std::make_shared<std::vector<Job>>();
  for (const Launch& launch : launches) joint_jobs->push_back(joined(launch.chains));

  // A stream of its own, and the thread-local mode, leave other threads free to go on working.
  cudaStream_t stream = per_thread<new_stream>();
  TAPEGRAD_CHECKED(cudaStreamBeginCapture, stream, cudaStreamCaptureModeThreadLocal);
  std::exception_ptr failure;
  try {
    add_nodes(launches, *joint_jobs, stream);
  } catch (...) {
    failure = std::current_exception();
  }
  cudaGraph_t captured = nullptr;
  const cudaError_t status = cudaStreamEndCapture(stream, &captured);
  const Owned<cudaGraph_t, cudaError_t> graph(captured, cudaGraphDestroy);
  if (failure) {
    cudaGetLastError();
    std::rethrow_exception(failure);
  }
  check(status, "cudaStreamEndCapture");
  cudaGraphExec_t instance = nullptr;
  TAPEGRAD_CHECKED(cudaGraphInstantiate, &instance, graph.get(), 0);
  // The jobs own the tables and the plans that the graph uses.
  return [joint_jobs, instance = std::shared_ptr<CUgraphExec_st>(instance, cudaGraphExecDestroy)] {
    TAPEGRAD_CHECKED(cudaGraphLaunch, instance.get(), queue());
  };
}

}  // namespace tapegrad::kernels::gpu
