#pragma once

#include <map>

namespace tapegrad::kernels::gpu {

/// This thread's plan for a problem, made on first use. It is valid until the next call.
template <class Plan, class Problem>
Plan& plan_for(const Problem& problem) {
  // Clips of ever new lengths would fill it without end.
  constexpr size_t most_plans = 4096;
  thread_local std::map<Problem, Plan> plans;
  if (plans.size() == most_plans) plans.clear();
  return plans.try_emplace(problem, problem).first->second;
}

}  // namespace tapegrad::kernels::gpu
