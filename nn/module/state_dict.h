#pragma once

#include "tapegrad/nn/module.h"

namespace tapegrad::nn {

/// Finds what keeps `source` from being loaded into `target`, and fails if the options forbid it.
LoadResult compare_states(std::string_view op, const StateDict& target, const StateDict& source,
                          const LoadOptions& options = {});

/// Copies each tensor of `source` into the one of the same name and shape in `target`.
void copy_state(const StateDict& target, const StateDict& source);

}  // namespace tapegrad::nn
