#include "train/distributed/placement.h"

#include <omp.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <set>
#include <sstream>
#include <vector>

#include "core/check.h"

namespace tapegrad::train {
namespace {

/// The hardware threads of one core count once.
size_t cores_among(const cpu_set_t& cpus) {
  std::set<std::string> cores;
  for (int cpu = 0; cpu < CPU_SETSIZE; ++cpu) {
    if (!CPU_ISSET(cpu, &cpus)) continue;
    std::string siblings = std::to_string(cpu);
    std::ifstream(text("/sys/devices/system/cpu/cpu{}/topology/thread_siblings_list", cpu)) >>
        siblings;
    cores.insert(siblings);
  }
  return cores.size();
}

bool overlap(const Seat& a, const Seat& b) {
  cpu_set_t both;
  CPU_AND(&both, &a.cpus, &b.cpus);
  return a.host == b.host && CPU_COUNT(&both) > 0;
}

std::optional<int> first_that_is_set(std::initializer_list<const char*> variables) {
  for (const char* name : variables) {
    if (const char* number = std::getenv(name)) return std::atoi(number);
  }
  return {};
}

}  // namespace

// Slurm's come last, as mpirun may be run within a job step. A batch script has no count of tasks.

std::optional<int> launched_processes() {
  return first_that_is_set({"OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_STEP_NUM_TASKS"});
}

std::optional<int> launched_place() {
  return first_that_is_set({"OMPI_COMM_WORLD_LOCAL_RANK", "MPI_LOCALRANKID", "SLURM_LOCALID"});
}

Seat own_seat() {
  // OMP_PROC_BIND pins this thread, so it is OpenMP that knows how many CPUs the process has.
  Seat seat = {.cpu_count = omp_get_num_procs()};
  gethostname(seat.host.data(), seat.host.size() - 1);
  sched_getaffinity(0, sizeof seat.cpus, &seat.cpus);
  seat.is_bound_to_one_core = cores_among(seat.cpus) == 1 &&
                              seat.cpu_count <= CPU_COUNT(&seat.cpus) &&
                              seat.cpu_count < sysconf(_SC_NPROCESSORS_ONLN);
  return seat;
}

int local_rank(std::span<const Seat> seats, int rank) {
  return static_cast<int>(std::ranges::count(seats.first(rank), seats[rank].host, &Seat::host));
}

int fair_threads(std::span<const Seat> seats, int rank, std::optional<double> quota) {
  const Seat& own = seats[rank];
  const auto rivals = std::ranges::count_if(seats, [&](const Seat& s) { return overlap(own, s); });
  const auto neighbours = std::ranges::count(seats, own.host, &Seat::host);
  double threads = own.cpu_count / std::max(static_cast<double>(rivals), 1.0);
  if (quota) threads = std::min(threads, *quota / static_cast<double>(neighbours));
  return std::max(static_cast<int>(threads), 1);
}

std::string own_gpu(const char* visible, int local_rank) {
  if (visible == nullptr) return std::to_string(local_rank);
  std::istringstream list(visible);
  std::vector<std::string> gpus;
  for (std::string gpu; std::getline(list, gpu, ',');) gpus.push_back(gpu);
  return gpus.empty() ? "" : gpus[local_rank % gpus.size()];
}

void require_own_gpus(std::span<const std::string> serials) {
  std::set<std::string> gpus(serials.begin(), serials.end());
  gpus.erase("");
  require(gpus.empty() || gpus.size() == serials.size(),
          "train: {} processes have only {} GPU{} between them; start one process for each GPU, or "
          "set `device` to cpu",
          serials.size(), gpus.size(), gpus.size() == 1 ? "" : "s");
}

}  // namespace tapegrad::train
