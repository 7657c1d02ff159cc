#pragma once

// An interpreter of the PTX that nvcc makes of our kernels. A warp's 32 threads take each
// instruction together, a warp runs until its next barrier, and every access to memory is checked.

#include <array>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

inline constexpr int lanes = 32;

/// Narrower values lie in the low bits.
struct alignas(32) Register : std::array<uint64_t, lanes> {};

/// The registers that every kernel has.
enum Special : uint8_t { thread_index, block_index, local_frame, carry, special_count };

enum class Space : uint8_t { generic, global, shared, local, param };

struct Region {
  bool holds(uint64_t address, size_t bytes) const {
    return address >= begin && address + bytes <= end;
  }

  uint64_t begin = 0;
  uint64_t end = 0;
  Space space = Space::global;
};

struct Warp;
struct Instruction;
using Action = void (*)(Warp&, const Instruction&);

enum class Flow : uint8_t { onward, whole_warp, branch, barrier, exit };

struct Instruction {
  Action action = nullptr;
  Flow flow = Flow::onward;
  /// Registers, results first. Each constant has one too.
  std::vector<int> operands = {};
  /// The predicate's register, if there is one.
  int guard = -1;
  bool is_negated = false;
  /// Of an address, or where a branch goes.
  int64_t offset = 0;
  Space space = Space::generic;
  /// The opcode, for messages.
  std::string_view name = {};
};

/// Throws for an opcode that it does not know. `form` tells mov's packing from its unpacking.
Instruction instruction_named(std::string_view opcode, std::string_view form);

struct Kernel {
  std::vector<Instruction> code;
  /// As a warp starts: constants, and rubbish in all others.
  std::vector<uint64_t> initial_registers;
  /// Parameters, tables and shared variables. The addresses of the last are offsets.
  std::vector<Region> regions;
  std::deque<std::vector<std::byte>> storage;
  std::vector<std::span<std::byte>> parameters;
  size_t shared_bytes = 0;
  size_t local_bytes = 0;
  /// The register files that no warp is using.
  std::vector<std::vector<Register>> idle_files;
};

/// The PTX within the fat binary that nvcc hands to CUDA's runtime.
class Module {
 public:
  explicit Module(const void* fat_binary);
  Kernel& kernel(const std::string& name);

 private:
  std::string text_;
  std::map<std::string, Kernel> kernels_;
};

struct Launch {
  uint32_t blocks = 1;
  uint32_t threads = 1;
  /// The bytes of each parameter.
  std::vector<std::vector<std::byte>> arguments = {};
  /// The allocation that holds an address, or an empty region.
  std::function<Region(uint64_t)> allocation = {};
  /// Whether the last block and the last warp go first.
  bool backwards = false;
};

/// Returns how many instructions all threads took. It throws an Error for whatever a GPU would stop
/// at, or would get away with by chance.
int64_t run(Kernel& kernel, const Launch& launch);

struct Warp {
  Register& operand(const Instruction& instruction, size_t i) {
    return registers[instruction.operands[i]];
  }

  /// Where `bytes` at an address of that space lie on the host, once they are checked.
  std::byte* locate(Space space, uint64_t address, size_t bytes, bool writes) {
    if (!recent.holds(address, bytes) || recent.space != space || address % bytes != 0 ||
        writes != recent_writes) {
      check(space, address, bytes, writes);
    }
    return reinterpret_cast<std::byte*>(address) +
           (space == Space::shared ? reinterpret_cast<uintptr_t>(shared) : 0);
  }
  void check(Space space, uint64_t address, size_t bytes, bool writes);

  const Kernel* kernel;
  const Launch* launch;
  std::byte* shared;
  std::vector<Register> registers = {};
  std::vector<std::byte> frames = {};
  /// The threads that take the present instruction.
  uint32_t active = 0;
  /// The region of the last access.
  Region recent = {};
  bool recent_writes = false;
};

}  // namespace ptx
