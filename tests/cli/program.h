#pragma once

#include <gtest/gtest.h>

#include <cstdint>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "support/scratch.h"

namespace tapegrad::test {

using Arguments = std::vector<std::string>;

Arguments operator+(Arguments a, const Arguments& b);

struct Outcome {
  /// The exit status, or minus the signal that ended the process.
  int status = 0;
  std::string out = {};
  std::string err = {};

  /// Succeeds if the status is `expected`, and standard error holds every one of `phrases`.
  testing::AssertionResult is(int expected,
                              std::initializer_list<std::string_view> phrases = {}) const;
};

/// The `tapegrad` program, running on the CPU with one thread.
class Program {
 public:
  /// With a limit, writing a file of more bytes fails as on a full disk.
  /// `launcher` is a command that starts the program.
  explicit Program(const Arguments& arguments, int64_t file_size_limit = -1,
                   const Arguments& launcher = {});
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program();

  int pid() const { return pid_; }
  void send(int signal) const;
  Outcome wait();

 private:
  Scratch streams_;
  int pid_;
};

Outcome run(const Arguments& arguments);

/// Waits until the run in this folder has logged `count` lines.
void wait_for_lines(const std::string& run, int64_t count);

}  // namespace tapegrad::test
