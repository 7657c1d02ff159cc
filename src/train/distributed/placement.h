#pragma once

#include <sched.h>

#include <array>
#include <optional>
#include <span>
#include <string>

// Where a launcher has put this process, and what follows for its threads and its GPU.

namespace tapegrad::train {

/// How many processes mpirun or srun has started. Without a launcher, nothing.
std::optional<int> launched_processes();

/// This process's place among those on its machine, if the launcher tells it.
std::optional<int> launched_place();

/// Where one process may run.
struct Seat {
  std::array<char, 256> host = {};
  cpu_set_t cpus = {};
  int cpu_count = 0;
  /// Whether it may use only one of its machine's cores.
  bool is_bound_to_one_core = false;
};

Seat own_seat();

/// A process's place among those on its machine.
int local_rank(std::span<const Seat> seats, int rank);

/// Its CPUs, shared evenly with the processes that may use them too, within the cgroup's `quota`.
int fair_threads(std::span<const Seat> seats, int rank, std::optional<double> quota);

/// The value of CUDA_VISIBLE_DEVICES that leaves a process one GPU, from the present one or null.
std::string own_gpu(const char* visible, int local_rank);

/// Throws if some processes have a GPU, but not each one of its own. A serial is empty for none.
void require_own_gpus(std::span<const std::string> serials);

}  // namespace tapegrad::train
