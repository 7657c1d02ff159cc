#include "cuda/simulator/graph.h"

#include <cstdlib>
#include <fstream>
#include <set>

void CUgraph_st::add(simulator::Work work) {
  nodes.push_back({std::move(work), awaited, nodes.size()});
  awaited = {&nodes.back()};
}

std::vector<simulator::Work> CUgraph_st::in_order() const {
  std::vector<std::vector<size_t>> successors(nodes.size());
  std::vector<size_t> waits;
  std::set<size_t> ready;
  for (const CUgraphNode_st& node : nodes) {
    for (cudaGraphNode_t earlier : node.after) successors[earlier->number].push_back(node.number);
    if (waits.emplace_back(node.after.size()) == 0) ready.insert(node.number);
  }
  std::vector<simulator::Work> work;
  while (!ready.empty()) {
    const size_t next =
        ready.extract(simulator::runs_backwards() ? std::prev(ready.end()) : ready.begin()).value();
    work.push_back(nodes[next].work);
    for (const size_t later : successors[next]) {
      if (--waits[later] == 0) ready.insert(later);
    }
  }
  return work;
}

void simulator::run_graph(const std::vector<Work>& launches) {
  std::ofstream report;
  if (const char* path = std::getenv("SIMULATED_GPU_REPORT")) report.open(path);
  for (const Work& work : launches) report << work.run() << ' ' << work.name << '\n';
}
