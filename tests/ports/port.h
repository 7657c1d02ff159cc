#pragma once

// A port is a model as its paper gives it, written against the public headers alone. Its case file
// holds weights and inputs, and the loss and gradients that its twin in PyTorch gave for them.

#include <tapegrad/tapegrad.h>

#include <algorithm>
#include <functional>
#include <iostream>

namespace tg = tapegrad;
namespace nn = tapegrad::nn;

namespace port {

using Loss = std::function<tg::Tensor(const tg::NamedTensors& inputs, tg::Tape& tape)>;

/// The entries whose names start with `prefix`, without it.
inline tg::NamedTensors part(const tg::StateDict& all, const std::string& prefix) {
  tg::NamedTensors found;
  for (const auto& [name, tensor] : all) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = tensor;
  }
  return found;
}

inline double largest(const tg::Tensor& x) { return tg::amax(x.abs()).item(); }

/// A gradient may differ by 1e-4 of its own largest value, plus 1e-6 of the model's.
inline bool agrees(nn::Module& model, const Loss& loss_of, const tg::StateDict& expected) {
  model.load_state_dict(part(expected, "model."));
  tg::Tape tape;
  const tg::Tensor loss = loss_of(part(expected, "input."), tape);
  tape.backward(loss);
  const tg::NoGrad plain;
  const tg::NamedTensors gradients = part(expected, "grad.");
  double floor = 0;
  for (const auto& [name, gradient] : gradients) floor = std::max(floor, 1e-6 * largest(gradient));
  bool all = true;
  double worst = 0;
  const auto compare = [&](const std::string& name, const tg::Tensor& got, const tg::Tensor& want) {
    const double share = largest(got - want) / ((1e-4 * largest(want)) + floor);
    worst = std::max(worst, share);
    if (share <= 1) return;
    std::cout << name << " differs by " << share << " times what is allowed\n";
    all = false;
  };
  compare("the loss", loss, expected.at("loss"));
  for (const auto& [name, parameter] : model.named_parameters()) {
    compare(name, parameter.grad(), gradients[name]);
  }
  std::cout << gradients.size() << " gradients; the worst uses " << worst << " of the tolerance\n";
  return all;
}

inline int run(int argc, char** argv, nn::Module& model, const Loss& loss_of) {
  if (argc != 2) {
    std::cerr << "usage: " << argv[0] << " CASE.safetensors\n";
    return 2;
  }
  return agrees(model, loss_of, tg::load(argv[1])) ? 0 : 1;
}

}  // namespace port
