#pragma once

#include <string>

#include "case.h"
#include "io/arrays/hdf5.h"

namespace tapegrad::conformance {

/// Runs the case in the file's `group`, and throws unless it passes.
void run_case(const io::Hdf5Reader& file, const std::string& group, const Op& op, Device device);

}  // namespace tapegrad::conformance
