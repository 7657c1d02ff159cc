#pragma once

#include <mutex>
#include <set>
#include <string>

#include "tapegrad/core/error.h"
#include "tapegrad/train/processes.h"

namespace tapegrad::train {

/// While it lives, only the first of several processes gives warnings: its own, and those of the
/// others that it has not given yet, as of a damaged file that only one of them has read.
class WarningRelay {
 public:
  explicit WarningRelay(const Processes& processes);
  WarningRelay(const WarningRelay&) = delete;
  WarningRelay& operator=(const WarningRelay&) = delete;
  ~WarningRelay();

  /// An exchange, which hands the first process what the others have held back.
  void pass();

 private:
  void take(std::string_view message);

  const Processes& processes_;
  WarningHandler before_;
  std::recursive_mutex mutex_;
  std::set<std::string> given_;
  /// Each ends with a 0.
  std::string held_back_;
};

}  // namespace tapegrad::train
