#include <mpi.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cstdlib>

#include "core/check.h"
#include "train/distributed/transports/transport.h"

namespace tapegrad::train {
namespace {

/// MPI counts in ints.
constexpr int64_t most_at_once = int64_t{1} << 27;

void check(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> reason{};
  int length = 0;
  MPI_Error_string(status, reason.data(), &length);
  fail("{} failed: {}", call, reason.data());
}

/// MPI may grant less than is asked for, or the program may have started it with less.
void check_thread() {
  int level = 0;
  int is_main = 0;
  check(MPI_Query_thread(&level), "MPI_Query_thread");
  check(MPI_Is_thread_main(&is_main), "MPI_Is_thread_main");
  require(level >= MPI_THREAD_SERIALIZED || is_main != 0,
          "Processes: this MPI allows exchanges only on the thread that started it");
}

template <class Exchange>
void in_pieces(int64_t count, const Exchange& exchange) {
  check_thread();
  for (int64_t first = 0; first < count; first += most_at_once) {
    exchange(first, static_cast<int>(std::min(count - first, most_at_once)));
  }
}

class Mpi final : public Transport {
 public:
  Mpi() {
    check_thread();
    // A communicator of our own keeps these exchanges apart from the program's.
    check(MPI_Comm_dup(MPI_COMM_WORLD, &world_), "MPI_Comm_dup");
    check(MPI_Comm_set_errhandler(world_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
    check(MPI_Comm_rank(world_, &rank_), "MPI_Comm_rank");
    check(MPI_Comm_size(world_, &size_), "MPI_Comm_size");
  }

  int rank() const override { return rank_; }
  int size() const override { return size_; }

  void sum(const Array& x) override {
    const bool is_double = x.dtype() == float64;
    in_pieces(x.numel(), [&](int64_t first, int count) {
      check(MPI_Allreduce(MPI_IN_PLACE, x.narrow(0, first, count).bytes(), count,
                          is_double ? MPI_DOUBLE : MPI_FLOAT, MPI_SUM, world_),
            "MPI_Allreduce");
    });
  }

  void gather(const void* own, int64_t bytes, void* all) override {
    require(bytes <= INT_MAX, "gather: takes at most 2 GB from each process, but got {}", bytes);
    check_thread();
    const int count = static_cast<int>(bytes);
    check(MPI_Allgather(own, count, MPI_BYTE, all, count, MPI_BYTE, world_), "MPI_Allgather");
  }

  void broadcast(void* data, int64_t bytes, int from) override {
    in_pieces(bytes, [&](int64_t first, int count) {
      check(MPI_Bcast(static_cast<char*>(data) + first, count, MPI_BYTE, from, world_),
            "MPI_Bcast");
    });
  }

 private:
  MPI_Comm world_ = MPI_COMM_NULL;
  int rank_ = 0;
  int size_ = 0;
};

void (*before_the_end)() = nullptr;
pid_t starter = 0;

void end() {
  if (getpid() != starter) return;  // A forked child is not one of the processes.
  before_the_end();
  MPI_Finalize();
}

}  // namespace

Transport* tapegrad_start_mpi(void (*leave)()) {
  int is_started = 0;
  check(MPI_Initialized(&is_started), "MPI_Initialized");
  if (is_started == 0) {
    int provided = 0;
    check(MPI_Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &provided), "MPI_Init_thread");
    before_the_end = leave;
    starter = getpid();
    std::atexit(end);
  }
  return new Mpi;
}

}  // namespace tapegrad::train
