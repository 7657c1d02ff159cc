#include "tapegrad/kernels/dispatch.h"

#include <utility>

#include "core/check.h"
#include "kernels/cpu/targets.h"

#include <hwy/targets.h>

namespace tapegrad::kernels {
namespace {

thread_local int portable_depth = 0;
thread_local bool rounds_factors = false;

/// Taken once, because choosing a target makes Highway forget the others.
const std::vector<int64_t>& targets() {
  static const std::vector<int64_t> all = hwy::SupportedAndGeneratedTargets();
  return all;
}

}  // namespace

PortableOnly::PortableOnly() { ++portable_depth; }
PortableOnly::~PortableOnly() { --portable_depth; }
bool PortableOnly::active() { return portable_depth > 0; }

Bf16Products::Bf16Products(bool is_on) : was_on_(std::exchange(rounds_factors, is_on)) {}
Bf16Products::~Bf16Products() { rounds_factors = was_on_; }
bool Bf16Products::active() { return rounds_factors; }

bool Bf16Products::native() {
#ifdef __x86_64__
  return __builtin_cpu_supports("avx512bf16");
#else
  return false;
#endif
}

std::vector<std::string> instruction_sets() {
  std::vector<std::string> names;
  for (const int64_t target : targets()) names.emplace_back(hwy::TargetName(target));
  return names;
}

std::string instruction_set() { return hwy::TargetName(hwy::SupportedAndGeneratedTargets().at(0)); }

void use_instruction_set(const std::string& name) {
  for (const int64_t target : targets()) {
    if (name == hwy::TargetName(target)) {
      hwy::SetSupportedTargetsForTest(target);
      return;
    }
  }
  fail("use_instruction_set: {} is not available here; the best is {}", name,
       hwy::TargetName(targets().at(0)));
}

}  // namespace tapegrad::kernels
