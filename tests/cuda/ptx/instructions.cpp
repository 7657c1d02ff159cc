// What each instruction does, after NVIDIA's "Parallel Thread Execution ISA". Those that are only
// approximate on a GPU are exact here.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/check.h"
#include "core/half.h"
#include "cuda/ptx/machine.h"

namespace ptx {
namespace {

using tapegrad::BFloat16, tapegrad::Float16;

template <class T>
T from_bits(uint64_t bits) {
  if constexpr (std::is_same_v<T, bool>)
    return (bits & 1U) != 0;
  else if constexpr (std::is_integral_v<T>)
    return static_cast<T>(bits);
  else if constexpr (sizeof(T) == 2)
    return std::bit_cast<T>(static_cast<uint16_t>(bits));
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<T>(static_cast<uint32_t>(bits));
  else
    return std::bit_cast<T>(bits);
}

template <class T>
uint64_t to_bits(T value) {
  if constexpr (std::is_integral_v<T>)
    return static_cast<uint64_t>(value);
  else if constexpr (sizeof(T) == 2)
    return value.bits;
  else if constexpr (sizeof(T) == 4)
    return std::bit_cast<uint32_t>(value);
  else
    return std::bit_cast<uint64_t>(value);
}

template <class Visit>
void each_active(const Warp& warp, const Visit& visit) {
  if (warp.active == ~0U) {
    for (int lane = 0; lane < lanes; ++lane) visit(lane);
  } else {
    for (uint32_t left = warp.active; left != 0; left &= left - 1) visit(std::countr_zero(left));
  }
}

/// The action that applies F to the operands, as the types of its parameters.
template <class F, class Out, class... In>
Action action_of(Out (F::* /*call*/)(In...) const) {
  return [](Warp& warp, const Instruction& instruction) {
    [&]<size_t... I>(std::index_sequence<I...>) {
      uint64_t* out = warp.operand(instruction, 0).data();
      const std::array in = {warp.operand(instruction, I + 1).data()...};
      each_active(warp,
                  [&](int lane) { out[lane] = to_bits<Out>(F{}(from_bits<In>(in[I][lane])...)); });
    }(std::index_sequence_for<In...>{});
  };
}

/// The nearest float to an exact result, among those not above it, or not further from zero.
float rounded(double exact, bool towards_zero) {
  const auto nearest = static_cast<float>(exact);
  const bool overshoots = towards_zero ? std::abs(nearest) > std::abs(exact) : nearest > exact;
  return overshoots ? std::nextafter(nearest, towards_zero ? 0 : -INFINITY) : nearest;
}

template <class T>
T saturated(double whole) {
  using Limits = std::numeric_limits<T>;
  if (std::isnan(whole)) return 0;
  return whole >= static_cast<double>(Limits::max())
             ? Limits::max()
             : static_cast<T>(std::max<double>(whole, Limits::min()));
}

template <class T, int Count, bool Writes>
void transfer(Warp& warp, const Instruction& instruction) {
  const Register addresses = warp.operand(instruction, Writes ? 0 : Count);
  each_active(warp, [&](int lane) {
    uint64_t address = addresses[lane] + instruction.offset;
    if (instruction.space == Space::shared) address = static_cast<uint32_t>(address);
    std::byte* at = warp.locate(instruction.space, address, Count * sizeof(T), Writes);
    for (int i = 0; i < Count; ++i, at += sizeof(T)) {
      uint64_t& held = warp.operand(instruction, Writes ? i + 1 : i)[lane];
      auto value = static_cast<T>(held);
      Writes ? std::memcpy(at, &value, sizeof value) : std::memcpy(&value, at, sizeof value);
      if (!Writes) held = to_bits(value);
    }
  });
}

template <class Half>
void unpack(Warp& warp, const Instruction& instruction) {
  each_active(warp, [&](int lane) {
    const uint64_t whole = warp.operand(instruction, 2)[lane];
    warp.operand(instruction, 0)[lane] = static_cast<Half>(whole);
    warp.operand(instruction, 1)[lane] = static_cast<Half>(whole >> (8 * sizeof(Half)));
  });
}

/// The 32-bit instructions that chain into wider ones. F gives the result with its carry on top.
template <class F, bool Takes, bool Gives>
void with_carry(Warp& warp, const Instruction& instruction) {
  each_active(warp, [&](int lane) {
    const auto in = [&](size_t i) -> uint64_t {
      return i < instruction.operands.size()
                 ? static_cast<uint32_t>(warp.operand(instruction, i)[lane])
                 : 0;
    };
    uint64_t& flag = warp.registers[carry][lane];
    const uint64_t result = F{}(in(1), in(2), in(3), Takes ? flag : 0);
    warp.operand(instruction, 0)[lane] = static_cast<uint32_t>(result);
    if (Gives) flag = (result >> 32U) & 1U;
  });
}

template <bool IsButterfly>
void shuffle(Warp& warp, const Instruction& instruction) {
  // The operands are the result, whether its source exists, the value, the lane, a clamp and a
  // mask.
  tapegrad::require(instruction.operands.size() == 6 && warp.operand(instruction, 4)[0] == 31 &&
                        static_cast<uint32_t>(warp.operand(instruction, 5)[0]) == ~0U,
                    "only shuffles of a whole warp are known");
  const Register values = warp.operand(instruction, 2);
  for (int lane = 0; lane < lanes; ++lane) {
    const uint64_t other = warp.operand(instruction, 3)[lane] % lanes;
    warp.operand(instruction, 0)[lane] = values[IsButterfly ? lane ^ other : other];
    warp.operand(instruction, 1)[lane] = 1;
  }
}

/// An element of an 8 x 8 matrix of 16-bit values, two of which lie in each lane.
uint64_t element(const Register& matrix, int row, int column) {
  return static_cast<uint16_t>(matrix[(4 * row) + (column / 2)] >> (16 * (column % 2)));
}

void transpose(Warp& warp, const Instruction& instruction) {
  const Register matrix = warp.operand(instruction, 1);
  for (int lane = 0; lane < lanes; ++lane) {
    const int column = 2 * (lane % 4);
    warp.operand(instruction, 0)[lane] =
        element(matrix, column, lane / 4) | (element(matrix, column + 1, lane / 4) << 16U);
  }
}

/// d = a b + c. a's four registers go down first, and b's two hold it transposed.
template <class T>
void multiply_tiles(Warp& warp, const Instruction& instruction) {
  std::array<std::array<float, 16>, 16> a{};
  std::array<std::array<float, 16>, 8> b{};
  for (int i = 0; i < 256; ++i) {
    const auto [row, k] = std::div(i, 16);
    a[row][k] = from_bits<T>(
        element(warp.operand(instruction, 4 + (row / 8) + (k / 8 * 2)), row % 8, k % 8));
    if (row < 8)
      b[row][k] = from_bits<T>(element(warp.operand(instruction, 8 + (k / 8)), row, k % 8));
  }
  for (int i = 0; i < 4 * lanes; ++i) {
    const auto [lane, part] = std::div(i, 4);
    auto sum = from_bits<float>(warp.operand(instruction, 10 + part)[lane]);
    for (int k = 0; k < 16; ++k)
      sum += a[(lane / 4) + (part / 2 * 8)][k] * b[(lane % 4 * 2) + (part % 2)][k];
    warp.operand(instruction, part)[lane] = to_bits(sum);
  }
}

class InstructionSet {
 public:
  InstructionSet() {
    each_integer([&]<class T>(const std::string& type) {
      add_memory<T>(type);
      if constexpr (sizeof(T) > 1) add_integers<T>(type);
      add_conversions<T>(type);
    });
    add_bits<bool>(".pred");
    add_bits<uint16_t>(".b16");
    add_bits<uint32_t>(".b32");
    add_bits<uint64_t>(".b64");
    add_floats<float, uint32_t>(".f32");
    add_floats<double, uint64_t>(".f64");
    add_halves<Float16>("f16");
    add_halves<BFloat16>("bf16");
    add_carries();
    add_singles();
  }

  std::map<std::string, Instruction, std::less<>> known;

 private:
  template <class F>
  void add(const std::string& name, const F& /*function*/) {
    known[name] = {.action = action_of(&F::operator())};
  }

  template <class Visit>
  static void each_integer(const Visit& visit) {
    visit.template operator()<int8_t>(".s8");
    visit.template operator()<uint8_t>(".u8");
    visit.template operator()<int16_t>(".s16");
    visit.template operator()<uint16_t>(".u16");
    visit.template operator()<int32_t>(".s32");
    visit.template operator()<uint32_t>(".u32");
    visit.template operator()<int64_t>(".s64");
    visit.template operator()<uint64_t>(".u64");
  }

  template <class T>
  void add_memory(const std::string& type) {
    const auto add_both = [&]<int Count>(const std::string& name, Space space) {
      known["ld" + name] = {.action = transfer<T, Count, false>, .space = space};
      known["st" + name] = {.action = transfer<T, Count, true>, .space = space};
    };
    using enum Space;
    for (const auto& [name, space] : std::map<std::string, Space>{{"", generic},
                                                                  {".global", global},
                                                                  {".global.nc", global},
                                                                  {".global.ca", global},
                                                                  {".global.wb", global},
                                                                  {".shared", shared},
                                                                  {".local", local},
                                                                  {".param", param}}) {
      add_both.template operator()<1>(name + type, space);
      add_both.template operator()<2>(name + ".v2" + type, space);
      add_both.template operator()<4>(name + ".v4" + type, space);
    }
  }

  template <class T>
  void add_moves(const std::string& type) {
    add("mov" + type, [](T a) { return a; });
    add("selp" + type, [](T a, T b, bool first) { return first ? a : b; });
    add("setp.eq" + type, [](T a, T b) { return a == b; });
    add("setp.ne" + type, [](T a, T b) { return a < b || a > b; });
    add("setp.lt" + type, [](T a, T b) { return a < b; });
    add("setp.le" + type, [](T a, T b) { return a <= b; });
    add("setp.gt" + type, [](T a, T b) { return a > b; });
    add("setp.ge" + type, [](T a, T b) { return a >= b; });
  }

  template <class T>
  void add_integers(const std::string& type) {
    // These wrap, as the GPU's integers do.
    using Bits = std::conditional_t<sizeof(T) == 8, uint64_t, uint32_t>;
    add_moves<T>(type);
    add("add" + type, [](Bits a, Bits b) { return a + b; });
    add("sub" + type, [](Bits a, Bits b) { return a - b; });
    add("neg" + type, [](Bits a) { return -a; });
    add("mul.lo" + type, [](Bits a, Bits b) { return a * b; });
    add("mad.lo" + type, [](Bits a, Bits b, Bits c) { return (a * b) + c; });
    add("min" + type, [](T a, T b) { return std::min(a, b); });
    add("max" + type, [](T a, T b) { return std::max(a, b); });
    add("div" + type, [](T a, T b) -> T { return b == 0 ? ~T{} : a / b; });
    add("rem" + type, [](T a, T b) -> T { return b == 0 ? ~T{} : a % b; });
    add("shr" + type, [](T a, uint32_t n) -> T {
      return n < 8 * sizeof(T) ? a >> n : a >> ((8 * sizeof(T)) - 1) >> 1;
    });
    if constexpr (sizeof(T) < 8) {
      using Wide = std::conditional_t<std::is_signed_v<T>, int64_t, uint64_t>;
      add("mul.hi" + type, [](T a, T b) { return Wide{a} * b >> (8 * sizeof(T)); });
      add("mul.wide" + type, [](T a, T b) { return Wide{a} * b; });
      add("mad.wide" + type, [](T a, T b, uint64_t c) { return (Wide{a} * b) + c; });
    }
  }

  template <class T>
  void add_conversions(const std::string& type) {
    each_integer([&]<class To>(const std::string& to) {
      add("cvt" + to + type, [](T a) { return static_cast<To>(a); });
    });
    const auto with_floats = [&]<class F>(const std::string& real) {
      add("cvt.rn" + real + type, [](T a) { return static_cast<F>(a); });
      add("cvt.rzi" + type + real, [](F a) { return saturated<T>(std::trunc(a)); });
      add("cvt.rni" + type + real, [](F a) { return saturated<T>(std::rint(a)); });
    };
    with_floats.template operator()<float>(".f32");
    with_floats.template operator()<double>(".f64");
  }

  template <class T>
  void add_bits(const std::string& type) {
    add_moves<T>(type);
    add("and" + type, [](T a, T b) -> T { return a & b; });
    add("or" + type, [](T a, T b) -> T { return a | b; });
    add("xor" + type, [](T a, T b) -> T { return a ^ b; });
    add("not" + type, [](T a) -> T { return a ^ std::numeric_limits<T>::max(); });
    if constexpr (!std::is_same_v<T, bool>) {
      add_memory<T>(type);
      add("shl" + type, [](T a, uint32_t n) -> T { return n < 8 * sizeof(T) ? a << n : 0; });
      add("clz" + type, [](T a) { return std::countl_zero(a); });
      add("bfi" + type, [](T part, T whole, uint8_t first, uint8_t count) -> T {
        const uint64_t field = (count < 64 ? (uint64_t{1} << count) - 1 : ~uint64_t{}) << first;
        return (whole & ~field) | ((uint64_t{part} << first) & field);
      });
    }
  }

  template <class T, class Bits>
  void add_floats(const std::string& type) {
    add_moves<T>(type);
    add_memory<Bits>(type);
    for (const std::string& ending : {type, ".rn" + type, ".approx" + type, ".approx.ftz" + type}) {
      add("add" + ending, [](T a, T b) { return a + b; });
      add("sub" + ending, [](T a, T b) { return a - b; });
      add("mul" + ending, [](T a, T b) { return a * b; });
      add("div" + ending, [](T a, T b) { return a / b; });
      add("fma" + ending, [](T a, T b, T c) { return std::fma(a, b, c); });
      add("rcp" + ending, [](T a) { return 1 / a; });
      add("sqrt" + ending, [](T a) { return std::sqrt(a); });
      add("ex2" + ending, [](T a) { return std::exp2(a); });
    }
    add("neg" + type, [](T a) { return -a; });
    add("abs" + type, [](T a) { return std::abs(a); });
    add("min" + type, [](T a, T b) { return std::fmin(a, b); });
    add("max" + type, [](T a, T b) { return std::fmax(a, b); });
    add("copysign" + type, [](T sign, T size) { return std::copysign(size, sign); });
    add("setp.neu" + type, [](T a, T b) { return a != b; });
    add("setp.ltu" + type, [](T a, T b) { return !(a >= b); });
    add("setp.leu" + type, [](T a, T b) { return !(a > b); });
    add("setp.gtu" + type, [](T a, T b) { return !(a <= b); });
    add("setp.geu" + type, [](T a, T b) { return !(a < b); });
    add("setp.num" + type, [](T a, T b) { return !std::isunordered(a, b); });
    add("setp.nan" + type, [](T a, T b) { return std::isunordered(a, b); });
    add("cvt.rni" + type + type, [](T a) { return std::rint(a); });
    add("cvt.rzi" + type + type, [](T a) { return std::trunc(a); });
    add("cvt.rmi" + type + type, [](T a) { return std::floor(a); });
    add("cvt.rpi" + type + type, [](T a) { return std::ceil(a); });
    add("cvt.sat" + type + type, [](T a) { return std::fmin(std::fmax(a, T{0}), T{1}); });
  }

  template <class T>
  void add_halves(const std::string& type) {
    add("cvt.f32." + type, [](T a) { return float{a}; });
    add("cvt.rn." + type + ".f32", [](float a) { return T(a); });
    add("cvt.rn." + type + "x2.f32",
        [](float high, float low) { return (uint32_t{T(high).bits} << 16U) | T(low).bits; });
    known[tapegrad::text("mma.sync.aligned.m16n8k16.row.col.f32.{0}.{0}.f32", type)] = {
        multiply_tiles<T>, Flow::whole_warp};
  }

  void add_carries() {
    const auto add_forms = [&]<class F>(const std::string& name, const std::string& part,
                                        const F& /*function*/) {
      known[name + part + ".cc.u32"] = {with_carry<F, false, true>};
      known[name + "c" + part + ".cc.u32"] = {with_carry<F, true, true>};
      known[name + "c" + part + ".u32"] = {with_carry<F, true, false>};
    };
    using N = uint64_t;
    add_forms("add", "", [](N a, N b, N /*c*/, N in) { return a + b + in; });
    add_forms("sub", "", [](N a, N b, N /*c*/, N in) { return a - b - in; });
    add_forms("mad", ".lo",
              [](N a, N b, N c, N in) { return static_cast<uint32_t>(a * b) + c + in; });
    add_forms("mad", ".hi", [](N a, N b, N c, N in) { return (a * b >> 32U) + c + in; });
  }

  void add_singles() {
    add("cvt.f64.f32", [](float a) { return double{a}; });
    add("cvt.rn.f32.f64", [](double a) { return static_cast<float>(a); });
    add("add.rz.f32", [](float a, float b) { return rounded(double{a} + b, true); });
    add("fma.rm.f32",
        [](float a, float b, float c) { return rounded((double{a} * b) + c, false); });
    add("prmt.b32", [](uint32_t a, uint32_t b, uint32_t choices) {
      uint32_t result = 0;
      for (int i = 0; i < 4; ++i, choices >>= 4U) {
        const auto byte = static_cast<int8_t>(((uint64_t{b} << 32U) | a) >> (8 * (choices % 8)));
        result |= uint32_t{static_cast<uint8_t>((choices & 8U) != 0 ? byte >> 7 : byte)} << (8 * i);
      }
      return result;
    });
    // All spaces but the shared one have the host's addresses.
    for (const char* name :
         {"cvta.global", "cvta.to.global", "cvta.local", "cvta.to.local", "cvta.param"}) {
      known[name + std::string(".u64")] = known.at("mov.u64");
    }
    add("mov.b64 pack", [](uint32_t low, uint32_t high) { return (uint64_t{high} << 32U) | low; });
    add("mov.b32 pack", [](uint16_t low, uint16_t high) { return (uint32_t{high} << 16U) | low; });
    known["mov.b64 unpack"] = {unpack<uint32_t>};
    known["mov.b32 unpack"] = {unpack<uint16_t>};
    known["shfl.sync.idx.b32"] = {shuffle<false>, Flow::whole_warp};
    known["shfl.sync.bfly.b32"] = {shuffle<true>, Flow::whole_warp};
    known["movmatrix.sync.aligned.m8n8.trans.b16"] = {transpose, Flow::whole_warp};
    known["bra"] = known["bra.uni"] = {.flow = Flow::branch};
    known["bar.sync"] = {.flow = Flow::barrier};
    known["ret"] = {.flow = Flow::exit};
  }
};

}  // namespace

Instruction instruction_named(std::string_view opcode, std::string_view form) {
  static const auto* const set = new InstructionSet;
  const auto found = set->known.find(std::string(opcode).append(form));
  tapegrad::require(found != set->known.end(), "the PTX instruction {}{} is unknown", opcode, form);
  Instruction instruction = found->second;
  instruction.name = found->first;
  return instruction;
}

}  // namespace ptx
