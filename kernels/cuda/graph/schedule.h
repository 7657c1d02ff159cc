#pragma once

#include <span>
#include <vector>

#include "kernels/cuda/job.h"

// A small model's step is hundreds of kernels that take a few microseconds each. So a graph runs
// side by side whatever touches different memory, and gives small jobs one launch between them.

namespace tapegrad::kernels::gpu {

/// For each job, earlier ones that it must wait for, in rising order.
std::vector<std::vector<int>> find_dependencies(std::span<const Job> jobs);

struct Launch {
  std::vector<Chain> chains = {};
  /// Earlier launches that it must wait for. None follows from the others.
  std::vector<int> after = {};
};

/// Launches that have the same effect as the jobs in their order.
std::vector<Launch> schedule(std::span<const Job> jobs);

/// Builds a CUDA graph of the jobs, and returns what puts it on the queue.
std::function<void()> instantiate(std::span<const Job> jobs);

}  // namespace tapegrad::kernels::gpu
