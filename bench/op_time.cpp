// Prints the seconds that ops take, forward and backward, for sweep.py. Each argument STEM names
// the files STEM.json and STEM.safetensors. Without any, it lists the ops.

#include <fmt/core.h>

#include "bench/timing.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/ops.h"
#include "tapegrad/autograd/record.h"
#include "tapegrad/autograd/tape.h"
#include "tapegrad/io/json.h"
#include "tapegrad/kernels/conv.h"
#include "tapegrad/kernels/copy.h"
#include "tests/conformance/case.h"

namespace tapegrad::bench {
namespace {

/// In the memory order that it has inside a model.
Array ordered(const Array& x, const std::string& kind) {
  return kernels::to_order(x, kind == "image"     ? channels_last(x.dim())
                              : kind == "filters" ? kernels::conv_weight_order(x.dim())
                                                  : row_major(x.dim()));
}

/// x as another op's result, whose gradient is handed on as it is. A leaf would keep a copy.
Tensor as_result(const Array& x, const Tensor& leaf) {
  return record("input", x, {leaf}, [](const Array& /*dy*/, Gradients& dx) { dx.accumulator(0); });
}

double time_op(const std::string& stem) {
  const io::Json job = io::Json::read(stem + ".json");
  std::map<std::string, Tensor> inputs;
  std::vector<std::string> variables;
  for (const auto& [name, x] : load(stem + ".safetensors")) {
    const auto kind = job["kinds"].get<std::string>(name);
    inputs[name] = Tensor(ordered(x.array(), kind));
    if (is_floating(x.dtype()) && kind != "constant") variables.push_back(name);
  }
  conformance::Case given(inputs, job["arguments"].dump());
  const conformance::Op& op = conformance::known_ops().at(job.get<std::string>("op"));

  const Tensor leaf = zeros({}).requires_grad_();
  std::vector<Tensor> dys;
  const auto run = [&] {
    Tape tape;
    for (const std::string& name : variables)
      given.replace(name, as_result(inputs[name].array(), leaf));
    std::vector<Tensor> ys = op(given);
    std::erase_if(ys, [](const Tensor& y) { return !y.requires_grad(); });
    while (dys.size() < ys.size()) dys.push_back(randn_like(ys[dys.size()]));
    if (ys.empty()) return;
    tape.backward(record("results", kernels::zeros({}), ys, [&](const Array&, Gradients& dx) {
      for (size_t i = 0; i < dys.size(); ++i) dx.pass(i, dys[i].array());
    }));
  };
  run();
  std::vector<double> times;
  for (double spent = 0; times.size() < 5 || spent < 0.03; spent += times.back()) {
    times.push_back(seconds(run));
  }
  return median(times);
}

}  // namespace
}  // namespace tapegrad::bench

int main(int count, char** arguments) try {
  for (int i = 1; i < count; ++i) fmt::print("{}\n", tapegrad::bench::time_op(arguments[i]));
  if (count > 1) return 0;
  for (const auto& entry : tapegrad::conformance::known_ops()) fmt::print("{}\n", entry.first);
} catch (const std::exception& error) {
  fmt::print(stderr, "error: {}\n", error.what());
  return 1;
}
