#include "kernels/cuda/job.h"

#include <array>
#include <span>

#include "core/arithmetic.h"
#include "core/backend.h"
#include "core/watcher.h"
#include "kernels/cuda/runtime.h"

namespace tapegrad::kernels::gpu {
namespace {

thread_local std::vector<Job>* recorded = nullptr;

void launch_kernel(const void* kernel, int64_t blocks, int threads, void** arguments,
                   cudaStream_t stream) {
  TAPEGRAD_CHECKED(cudaLaunchKernel, kernel, dim3(blocks), dim3(threads), arguments, 0, stream);
}

}  // namespace

void Job::start(cudaStream_t stream) const {
  if (call) return call(stream);
  void* argument = const_cast<std::byte*>(program.data());
  launch_kernel(kernel, blocks, threads, &argument, stream);
}

void submit(Job job) {
  if (recorded == nullptr) return job.start(queue());
  if (const std::vector<Access>* accesses = AccessScope::current()) job.accesses = *accesses;
  recorded->push_back(std::move(job));
}

void record_into(std::vector<Job>* jobs) { recorded = jobs; }
bool is_recording() { return recorded != nullptr; }

void submit_together(const std::function<void()>& function) {
  if (is_recording()) return function();
  std::vector<Job> jobs;
  {
    const Owned<std::vector<Job>*, void> recording(recorded = &jobs,
                                                   [](std::vector<Job>*) { recorded = nullptr; });
    function();
  }
  std::vector<Chain> chains;
  chains.reserve(jobs.size());
  for (const Job& job : jobs) chains.push_back({&job});
  if (!chains.empty()) submit(joined(chains));
}

Job joined(const std::vector<Chain>& chains) {
  const Job& first = *chains[0][0];
  if (chains.size() == 1 && chains[0].size() == 1) return first;
  std::vector<std::byte> tables;
  std::vector<Share> shares;
  for (const Chain& chain : chains) {
    const auto place = static_cast<uint32_t>(tables.size() / first.program.size());
    for (uint32_t block = 0; block < chain[0]->blocks; ++block) {
      shares.push_back({place, static_cast<uint32_t>(chain.size()), block});
    }
    for (const Job* job : chain)
      tables.insert(tables.end(), job->program.begin(), job->program.end());
  }
  const int64_t shares_at = round_up(std::ssize(tables), alignof(Share));
  tables.resize(shares_at);
  const std::span bytes = std::as_bytes(std::span(shares));
  tables.insert(tables.end(), bytes.begin(), bytes.end());

  const std::shared_ptr<Storage> memory = gpu_storage(std::ssize(tables));
  running_backend()->upload(tables.data(), memory->data, std::ssize(tables));
  return {.call = [memory, shares_at, kernel = first.joint_kernel, blocks = std::ssize(shares),
                   threads = first.threads](cudaStream_t stream) {
    std::byte* share_table = memory->data + shares_at;
    std::array<void*, 2> arguments = {&share_table, &memory->data};
    launch_kernel(kernel, blocks, threads, arguments.data(), stream);
  }};
}

}  // namespace tapegrad::kernels::gpu
