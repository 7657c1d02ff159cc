#include "run_case.h"

#include <fmt/format.h>

#include <cmath>

#include "tapegrad/autograd/tape.h"
#include "tapegrad/core/error.h"
#include "tapegrad/core/gpu.h"

namespace tapegrad::conformance {
namespace {

class Runner {
 public:
  Runner(const io::Hdf5Reader& file, const std::string& group, Device device)
      : file_(file), group_(group), device_(device) {}

  void run(const Op& op) const {
    std::map<std::string, Tensor> inputs;
    for (const std::string& name : members("in")) inputs[name] = read("in/" + name);
    Case arguments(
        inputs, file_.has_attribute(group_, "args") ? file_.text_attribute(group_, "args") : "{}");
    if (file_.has_attribute(group_, "error")) {
      expect_error(op, arguments);
      return;
    }

    for (const std::string& name : members("grad")) inputs.at(name).requires_grad_();
    Tape tape;
    const Results results = op(arguments);
    arguments.require_all_used();
    if (const size_t expected = members("out").size(); results.size() != expected) {
      throw Failure(fmt::format("{} results instead of {}", results.size(), expected));
    }
    for (size_t i = 0; i < results.size(); ++i) compare(results[i], fmt::format("out/{}", i));
    for (const std::string& i : members("grad_out")) {
      tape.backward(results.at(std::stoul(i)), {.gradient = read("grad_out/" + i), .retain = true});
    }
    for (const std::string& name : members("grad")) compare(inputs.at(name).grad(), "grad/" + name);
  }

 private:
  std::string path(const std::string& name) const { return group_ + "/" + name; }
  Tensor read(const std::string& name) const { return Tensor(file_.read(path(name))).to(device_); }
  std::vector<std::string> members(const std::string& name) const {
    return file_.has(path(name)) ? file_.members(path(name)) : std::vector<std::string>();
  }

  void expect_error(const Op& op, Case& arguments) const {
    try {
      op(arguments);
      synchronize(device_);  // A GPU reports a bad index only now.
    } catch (const Error&) {
      return;
    }
    throw Failure("it must throw tapegrad::Error, but did not");
  }

  void compare(const Tensor& actual, const std::string& name) const {
    const Tensor expected(file_.read(path(name)));
    if (!actual.defined()) throw Failure(name + " is missing");
    const bool floats = is_floating(expected.dtype());
    if (actual.shape() != expected.shape() || is_floating(actual.dtype()) != floats) {
      throw Failure(fmt::format("{} is {} {} instead of {} {}", name, to_string(actual.dtype()),
                                to_string(actual.shape()), to_string(expected.dtype()),
                                to_string(expected.shape())));
    }
    const double atol = floats ? file_.number_attribute(path(name), "atol") : 0;
    const std::vector<double> got = actual.to_vector<double>();
    const std::vector<double> wanted = expected.to_vector<double>();
    for (size_t i = 0; i < got.size(); ++i) {
      if (std::abs(got[i] - wanted[i]) <= atol) continue;
      throw Failure(
          fmt::format("element {} of {} {} is {:.7g} instead of {:.7g}, and atol is {:.2g}", i,
                      name, to_string(actual.shape()), got[i], wanted[i], atol));
    }
  }

  const io::Hdf5Reader& file_;
  const std::string& group_;
  Device device_;
};

}  // namespace

void run_case(const io::Hdf5Reader& file, const std::string& group, const Op& op, Device device) {
  Runner(file, group, device).run(op);
}

}  // namespace tapegrad::conformance
