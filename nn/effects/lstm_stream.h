#pragma once

#include "kernels/cpu/effects/streams.h"
#include "tapegrad/nn/models/effect_networks.h"

namespace tapegrad::nn {

kernels::LstmStream lstm_stream(const LstmEffect& network, const Tensor& state);

}  // namespace tapegrad::nn
