#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <string>
#include <vector>

#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/scratch.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/nn/module.h"

namespace tapegrad::test {

/// Tests that run their graphs with ONNX Runtime, as scripts/setup installs it.
class WithRuntime : public testing::Test {
 protected:
  struct Job {
    std::string graph;
    StateDict inputs;
  };

  void SetUp() override {
    if (!io::exists(python())) GTEST_SKIP() << "no ONNX Runtime; run scripts/setup onnx";
  }

  /// The outputs of each, all from one start of Python. One that fails has none.
  static std::vector<StateDict> run_all(const std::vector<Job>& jobs) {
    const Scratch folder;
    for (size_t i = 0; i < jobs.size(); ++i) {
      std::filesystem::copy_file(jobs[i].graph, folder / text("{}/graph.onnx", i));
      for (const auto& [name, x] : jobs[i].inputs) save(folder / text("{}/{}.npy", i, name), x);
    }
    const std::string command =
        text("'{}' -B '{}/onnx/run_graphs.py' '{}'", python(), TAPEGRAD_TESTS_DIR, folder.path());
    EXPECT_EQ(std::system(command.c_str()), 0);  // NOLINT(cert-env33-c)
    std::vector<StateDict> all(jobs.size());
    for (size_t i = 0; i < jobs.size(); ++i) {
      if (const std::string error = folder / text("{}/error.txt", i); io::exists(error)) {
        ADD_FAILURE() << jobs[i].graph << ": " << io::read_file(error);
        continue;
      }
      for (const auto& file : std::filesystem::directory_iterator(folder / text("{}/out", i)))
        all[i][file.path().stem()] = load_tensor(file.path());
    }
    return all;
  }

  StateDict run(const StateDict& inputs) const { return run_all({{graph, inputs}})[0]; }

  Scratch scratch;
  std::string graph = scratch / "graph.onnx";

 private:
  static std::string python() {
    const char* cache = std::getenv("XDG_CACHE_HOME");
    const char* home = std::getenv("HOME");
    return (cache != nullptr ? cache : text("{}/.cache", home != nullptr ? home : "")) +
           "/tapegrad/onnx/bin/python";
  }
};

}  // namespace tapegrad::test
