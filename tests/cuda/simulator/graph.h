#pragma once

#include <deque>
#include <vector>

#include "cuda/simulator/queue.h"

// NOLINTBEGIN(readability-identifier-naming)
struct CUgraphNode_st {
  simulator::Work work;
  std::vector<cudaGraphNode_t> after;
  size_t number;
};

struct CUgraph_st {
  /// After the nodes that are awaited, and in their place.
  void add(simulator::Work work);

  /// Forwards, that is the order of the capture. Backwards, each node comes as late as it may,
  /// which gives a wrong result if a dependency is missing.
  std::vector<simulator::Work> in_order() const;

  std::deque<CUgraphNode_st> nodes;
  std::vector<cudaGraphNode_t> awaited;
  bool is_spoilt = false;
};
// NOLINTEND(readability-identifier-naming)

namespace simulator {

/// If SIMULATED_GPU_REPORT names a file, that gets a line for each launch: its instructions and
/// name.
void run_graph(const std::vector<Work>& launches);

}  // namespace simulator
