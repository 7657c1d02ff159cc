#include "train/distributed/group.h"

#include <dlfcn.h>

#include <algorithm>
#include <cstdlib>
#include <span>

#include "core/backend.h"
#include "core/check.h"
#include "core/machine.h"
#include "core/own_libraries.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/kernels/copy.h"
#include "train/distributed/placement.h"

namespace tapegrad::train {
namespace {

constinit Group* started = nullptr;

template <class Function>
Function* entry(const char* back_end, const char* needs) {
  void* library = load_back_end(back_end, needs);
  void* address = dlsym(library, text("tapegrad_start_{}", back_end).c_str());
  require(address, "libtapegrad_{}.so is not of this version of tapegrad", back_end);
  return reinterpret_cast<Function*>(address);
}

int64_t bytes_of(const Array& x) { return x.numel() * size_of(x.dtype()); }

void warn_if_bound(std::span<const Seat> seats) {
  if (std::ranges::none_of(seats, &Seat::is_bound_to_one_core)) return;
  warn(
      "a process is bound to one core, which all its threads must share; to use more, give mpirun "
      "--bind-to none, or srun --cpus-per-task");
}

void take_gpu(int place) {
  if (running_backend() != nullptr) {
    warn("the GPU was used before Processes was made, so processes may share one");
  }
  constexpr const char* visible = "CUDA_VISIBLE_DEVICES";
  setenv(visible, own_gpu(std::getenv(visible), place).c_str(), 1);
}

}  // namespace

Group* Group::join() {
  static Group* const group = []() -> Group* {
    const std::optional<int> launched = launched_processes();
    if (launched > 1) return start(*launched);
    if (launched) warn_if_bound(std::array{own_seat()});
    return nullptr;
  }();
  return group;
}

Group* Group::start(int launched) {
  // An MPI that knows CUDA starts it, and after that the choice would come too late.
  if (const std::optional<int> place = launched_place()) take_gpu(*place);
  Transport* transport = nullptr;
  try {
    transport = entry<decltype(tapegrad_start_mpi)>("mpi", "MPI (scripts/setup mpi)")(leave);
  } catch (const Error& error) {
    fail("this is one of {} processes, but cannot join the others: {}", launched, error.what());
  }
  require(
      transport->size() == launched,
      "{} processes were launched, but MPI joins {}; use the mpirun of the MPI that tapegrad was "
      "built with, or srun --mpi=pmix",
      launched, transport->size());
  started = new Group(*transport);
  started->take_seat();
  return started;
}

void Group::take_seat() {
  const Seat own = own_seat();
  std::vector<Seat> seats(size());
  transport_.gather(&own, sizeof own, seats.data());
  if (rank() == 0) warn_if_bound(seats);
  threads_ = fair_threads(seats, rank(), cpu_quota());
  if (!launched_place()) take_gpu(local_rank(seats, rank()));
}

void Group::leave() {
  while (started != nullptr) {
    try {
      started->roll_call(Intent::leave, 0);
      return;
    } catch (const JointError&) {
      continue;  // The others have learnt of it, and will be back to leave too.
    } catch (const Error&) {
      return;
    }
  }
}

std::vector<int64_t> Group::roll_call(Intent intent, int64_t bytes, std::string_view failure) {
  struct Answer {
    Intent intent;
    int64_t bytes;
  };
  const Answer own = {intent, bytes};
  std::vector<Answer> answers(size());
  transport_.gather(&own, sizeof own, answers.data());
  const auto first_to = [&](Intent wanted) {
    return static_cast<int>(std::ranges::find(answers, wanted, &Answer::intent) - answers.begin());
  };

  if (const int failed = first_to(Intent::fail); failed < size()) {
    std::string message(failure);
    message.resize(answers[failed].bytes);
    transport_.broadcast(message.data(), std::ssize(message), failed);
    throw JointError(failed == 0 ? message : text("process {}: {}", failed, message));
  }
  std::vector<int64_t> lengths;
  for (const Answer& answer : answers) {
    if (answer.intent != intent || (answer.bytes != bytes && intent != Intent::gather)) {
      const int gone = first_to(Intent::leave);
      throw JointError(gone < size() ? text("Processes: process {} has ended", gone)
                                     : "Processes: all must make the same exchanges, of the same "
                                       "sizes and in the same order, but they are out of step");
    }
    lengths.push_back(answer.bytes);
  }
  return lengths;
}

void Group::fail_together(std::string_view message) {
  roll_call(Intent::fail, std::ssize(message), message);
  __builtin_unreachable();
}

std::vector<std::string> Group::gather(std::string_view own) {
  const std::vector<int64_t> lengths = roll_call(Intent::gather, std::ssize(own));
  const int64_t longest = std::ranges::max(lengths);
  std::string padded(own);
  padded.resize(longest);
  std::string all(longest * size(), '\0');
  if (longest > 0) transport_.gather(padded.data(), longest, all.data());
  std::vector<std::string> each(size());
  for (int i = 0; i < size(); ++i) each[i] = all.substr(i * longest, lengths[i]);
  return each;
}

std::string Group::gather_alike(std::string_view own) {
  roll_call(Intent::gather_alike, std::ssize(own));
  std::string all(own.size() * size(), '\0');
  transport_.gather(own.data(), std::ssize(own), all.data());
  return all;
}

void Group::broadcast(const Array& x) {
  roll_call(Intent::broadcast, bytes_of(x));
  transport_.broadcast(x.bytes(), bytes_of(x), 0);
}

/// Either all processes get NCCL or none does.
Reducer* Group::start_nccl() {
  const auto succeeds_everywhere = [&](const auto& attempt) {
    std::string obstacle;
    try {
      attempt();
    } catch (const Error& error) {
      obstacle = error.what();
    }
    obstacle = std::ranges::max(gather(obstacle));
    if (!obstacle.empty() && rank() == 0) {
      warn("without NCCL, gradients go through the host's memory, which is slower: " + obstacle);
    }
    return obstacle.empty();
  };
  decltype(&tapegrad_start_nccl) start = nullptr;
  Reducer* nccl = nullptr;
  const bool works =
      succeeds_everywhere([&] { start = entry<decltype(tapegrad_start_nccl)>("nccl", "NCCL"); }) &&
      succeeds_everywhere([&] { nccl = start(transport_); });
  return works ? nccl : nullptr;
}

void Group::sum(const Array& x) {
  const bool is_on_gpu = x.device() != cpu;
  // Waiting comes first, so that an error on the GPU is known at the roll call.
  synchronize(x.device());
  roll_call(is_on_gpu ? Intent::sum_on_gpu : Intent::sum, bytes_of(x));
  if (is_on_gpu && !nccl_) nccl_ = start_nccl();
  if (is_on_gpu && *nccl_ != nullptr) {
    (*nccl_)->sum(x);
    return;
  }
  const Array on_host = kernels::to(x, cpu);
  transport_.sum(on_host);
  if (is_on_gpu) kernels::copy(on_host, x);
}

}  // namespace tapegrad::train
