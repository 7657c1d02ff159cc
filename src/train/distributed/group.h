#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/train/processes.h"
#include "train/distributed/transports/transport.h"

namespace tapegrad::train {

/// Several processes, as bytes and arrays pass between them. Each exchange begins with a roll call,
/// which a process answers also when it has failed or is ending, so that none is left waiting.
class Group {
 public:
  /// The one group, which lasts as long as the process. It is null if the process is alone.
  static Group* join();

  int rank() const { return transport_.rank(); }
  int size() const { return transport_.size(); }
  /// This process's fair share of its machine.
  int threads() const { return threads_; }

  /// What each process gave, by rank. The lengths may differ.
  std::vector<std::string> gather(std::string_view own);
  /// All processes' bytes end to end. The lengths must be the same.
  std::string gather_alike(std::string_view own);
  /// Overwrites a dense array on the CPU with the first process's.
  void broadcast(const Array& x);
  /// In place, of a dense vector of float32 or float64 on any device.
  void sum(const Array& x);

  /// Makes the others' next exchange throw this, and throws it too.
  [[noreturn]] void fail_together(std::string_view message);

 private:
  enum class Intent : int64_t { gather, gather_alike, broadcast, sum, sum_on_gpu, fail, leave };

  explicit Group(Transport& transport) : transport_(transport) {}
  static Group* start(int launched);
  static void leave();
  void take_seat();
  Reducer* start_nccl();

  /// Returns how many bytes each process brings, or throws a JointError.
  std::vector<int64_t> roll_call(Intent intent, int64_t bytes, std::string_view failure = {});

  Transport& transport_;
  int threads_ = 1;
  /// Unset until it is needed, and null if it did not start.
  std::optional<Reducer*> nccl_;
};

}  // namespace tapegrad::train
