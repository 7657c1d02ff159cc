#pragma once

#include <cstdint>

#include "tapegrad/core/array.h"

// What libtapegrad_mpi.so and libtapegrad_nccl.so give the library. Neither is ever unloaded.

namespace tapegrad::train {

/// Adds up an array over all processes.
class Reducer {
 public:
  Reducer() = default;
  Reducer(const Reducer&) = delete;
  Reducer& operator=(const Reducer&) = delete;
  virtual ~Reducer() = default;

  /// In place. The array is a dense vector of float32 or float64.
  virtual void sum(const Array& x) = 0;
};

/// Exchanges the host's memory.
class Transport : public Reducer {
 public:
  virtual int rank() const = 0;
  virtual int size() const = 0;

  /// `all` gets each process's `bytes`, by rank.
  virtual void gather(const void* own, int64_t bytes, void* all) = 0;
  virtual void broadcast(void* data, int64_t bytes, int from) = 0;
};

extern "C" {

/// Unless the program has started MPI itself, it is ended at exit, after a call of `leave`.
Transport* tapegrad_start_mpi(void (*leave)());

/// For arrays on this process's GPU, once it has finished its work. All processes call it at once.
Reducer* tapegrad_start_nccl(Transport& transport);
}

}  // namespace tapegrad::train
