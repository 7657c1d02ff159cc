#pragma once

#include "tapegrad/optim/rule.h"

namespace tapegrad::optim {

/// Has `update` step along `gradient` by a fused rule, whose state is `state`.
void fuse(kernels::ParameterUpdate& update, const kernels::UpdateRule& rule, const Array& gradient,
          const StateDict& state);

}  // namespace tapegrad::optim
