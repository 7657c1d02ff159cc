#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <vector>

#include "tapegrad/autograd/record.h"

namespace tapegrad {

/// What one run of a function took from the host. A graph's replay and a checkpoint's rerun stand
/// for that run only while it holds.
class HostReads {
 public:
  /// Runs `function` and listens to it. With `of_leaves`, which tensors need a gradient counts too.
  HostReads(const std::function<void()>& function, bool of_leaves);

  /// Whether every mode and leaf is as the run left it.
  bool are_current() const;
  /// Whether the other run gave its ops no numbers but this one's, in this one's order.
  bool cover(const HostReads& other) const;

  // These report to the runs that are under way on this thread.

  /// The plain numbers that an op was given.
  static void note(std::initializer_list<double> numbers);
  static void note_mode(const std::shared_ptr<const bool>& training);
  static void note_leaves(Inputs inputs);

 private:
  struct Flag {
    std::weak_ptr<const bool> now;
    bool then = false;
  };

  HostReads* outer_;
  bool of_leaves_;
  /// As bits, so that a NaN equals itself.
  std::vector<uint64_t> numbers_;
  std::vector<Flag> flags_;
};

}  // namespace tapegrad
