#include "support/runs.h"

#include <sstream>

#include "io/file.h"
#include "tapegrad/autograd/ops/compare.h"
#include "tapegrad/io/json.h"
#include "train/run/checkpoint.h"

namespace tapegrad::test {

testing::AssertionResult same_state(const StateDict& a, const StateDict& b, double tolerance) {
  if (a.size() != b.size()) return testing::AssertionFailure() << "the counts of tensors differ";
  for (const auto& [name, tensor] : a) {
    if (!b.contains(name) || !allclose(tensor, b.at(name), {.rtol = 0, .atol = tolerance})) {
      return testing::AssertionFailure() << name << " differs";
    }
  }
  return testing::AssertionSuccess();
}

std::vector<double> logged(const std::string& run, const std::string& key) {
  std::istringstream lines(io::read_file(run + "/metrics.jsonl"));
  std::vector<double> values;
  for (std::string line; std::getline(lines, line);) {
    const io::Json json = io::Json::parse(line, run);
    if (json.has(key) && !json[key].is_null()) values.push_back(json.get<double>(key));
  }
  return values;
}

testing::AssertionResult same_run(const std::string& a, const std::string& b) {
  using train::Checkpoint;
  const Checkpoint first = Checkpoint::load(a + "/checkpoint.h5");
  const Checkpoint second = Checkpoint::load(b + "/checkpoint.h5");
  for (const auto part :
       {&Checkpoint::model, &Checkpoint::ema, &Checkpoint::optimizer, &Checkpoint::buffers}) {
    if (auto result = same_state(first.*part, second.*part); !result) return result;
  }
  for (const char* key : {"step", "loss", "lr", "validation_loss"}) {
    if (logged(a, key) != logged(b, key)) {
      return testing::AssertionFailure() << "the logged " << key << " differs";
    }
  }
  return testing::AssertionSuccess();
}

}  // namespace tapegrad::test
