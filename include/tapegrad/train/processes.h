#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "tapegrad/core/error.h"
#include "tapegrad/data/loader.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::train {

class Group;

/// An error that every process has thrown at once, so that one of them is enough to report it.
class JointError : public Error {
 public:
  using Error::Error;
};

/// The processes that mpirun or srun started, which train one model on parts of each batch:
///
///     const Processes processes;
///     const BatchPart part = processes.part(64);
///     for (const Batch& batch : Loader(data, {.batch_size = 64, .part = part})) {
///       ...
///       tape.backward(loss);
///       processes.average_gradients(model, *part.count);
///       optimizer.step();
///
/// A program that was started plainly is the only process, and loads no MPI. Every process must
/// make the same exchanges in the same order, from one thread at a time. If one does not, or has
/// ended, the others get an Error and do not hang.
class Processes {
 public:
  /// Joins the others. Each takes the GPU of its place on its machine, so make this before using a
  /// GPU. It also lowers this thread's num_threads() to a fair share of the machine's cores.
  Processes();

  /// From 0 to size() - 1.
  int rank() const;
  int size() const;
  /// Whether this is the one that should write and print.
  bool is_first() const { return rank() == 0; }

  /// This process's share of a batch. Its count is always set, and is 0 if none is left for it.
  BatchPart part(int64_t batch_size) const;

  // The exchanges.

  /// Gives the model the first process's parameters and buffers.
  void broadcast(nn::Module& model) const;

  /// Turns the gradients of the mean loss of this process's `samples` into those of the mean over
  /// all processes, in one all-reduce. Call it before clipping. The buffers of the state dict, such
  /// as batch-norm statistics, are averaged alike, and quantisers pool their notes.
  void average_gradients(nn::Module& model, int64_t samples) const;

  /// From a mean over this process's `samples`, the mean over everyone's, as a plain value.
  Tensor mean(const Tensor& value, int64_t samples) const;

  /// Each process's value, by rank. Tensors have one shape, and are stacked as a plain value.
  Tensor gather(const Tensor& value) const;
  std::vector<std::string> gather(const std::string& value) const;

  /// Whether any process says yes, as to a request to stop.
  bool any(bool value) const;

  /// Runs `work`, which may make exchanges. If it throws in any process, all throw that message.
  void together(const std::function<void()>& work) const;

 private:
  /// Null for a process that is alone.
  Group* group_;
};

}  // namespace tapegrad::train
