#pragma once

#include <ostream>
#include <string>
#include <vector>

#include "support/ops/source.h"

namespace tapegrad::test {

/// An op's one result, or its several.
struct Results : std::vector<Tensor> {
  using vector::vector;
  Results(const Tensor& result) : vector{result} {}
  Results(std::vector<Tensor> results) : vector(std::move(results)) {}
};

/// How to call one op. Every check that applies to all ops is driven by this.
struct Description {
  /// As the public header declares it.
  std::string name;
  Results (*call)(Source& in);
  /// Enough for each of the wide channel counts, and for an empty batch.
  int rounds = 7;
};

using Descriptions = std::vector<Description>;

Descriptions differentiable_ops();
/// Factories, draws, comparisons and in-place writes.
Descriptions plain_ops();
Descriptions all_ops();

// The parts of differentiable_ops(), each in its own file.

Descriptions elementwise_ops();
Descriptions shape_ops();
Descriptions layer_ops();
Descriptions signal_ops();
Descriptions sequence_ops();
Descriptions joined(std::initializer_list<Descriptions> parts);

/// The name in letters, digits and underscores, as a test's name must be.
std::string identifier(const Description& op);
inline std::ostream& operator<<(std::ostream& stream, const Description& op) {
  return stream << op.name;
}

}  // namespace tapegrad::test

/// What begins a description's function.
#define CALL [](Source & in) -> Results
