#pragma once

#include <string>
#include <vector>

namespace tapegrad::kernels {

/// While one lives, this thread runs the portable kernels instead of the tuned ones.
class PortableOnly {
 public:
  PortableOnly();
  PortableOnly(const PortableOnly&) = delete;
  PortableOnly& operator=(const PortableOnly&) = delete;
  ~PortableOnly();

  static bool active();
};

/// While one lives, this thread's wide matrix products and direct convolutions on the CPU may round
/// their factors to bfloat16. Sums and arrays stay float32. Hold it over a forward and its
/// backward.
class Bf16Products {
 public:
  [[nodiscard]] explicit Bf16Products(bool is_on = true);
  Bf16Products(const Bf16Products&) = delete;
  Bf16Products& operator=(const Bf16Products&) = delete;
  ~Bf16Products();

  static bool active();
  /// Whether the processor has AVX512-BF16. Others round alike, but gain no speed.
  static bool native();

 private:
  bool was_on_;
};

/// The instruction sets that this build and this machine share, the best first.
std::vector<std::string> instruction_sets();

/// The one that the tuned kernels use now.
std::string instruction_set();

/// Makes the whole process use one of instruction_sets(). Call it while no kernel runs.
void use_instruction_set(const std::string& name);

}  // namespace tapegrad::kernels
