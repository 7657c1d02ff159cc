// From a fat binary to the instructions of one of its kernels, with any calls put in line.

#include <zstd.h>

#include <algorithm>
#include <cctype>
#include <cstring>
#include <utility>

#include "core/check.h"
#include "cuda/ptx/machine.h"

namespace ptx {
namespace {

using tapegrad::text;

class Tokens {
 public:
  explicit Tokens(std::string_view text) : rest_(text) { take(); }

  std::string_view peek() const { return next_; }

  std::string_view take() {
    const auto is_in_word = [](char c) {
      return std::isalnum(c) != 0 || std::strchr("_$%.-", c) != nullptr;
    };
    while (!rest_.empty() && (std::isspace(rest_[0]) != 0 || rest_.starts_with("//"))) {
      rest_.remove_prefix(rest_[0] == '/' ? rest_.find('\n') : 1);
    }
    tapegrad::require(!rest_.empty() || next_ != "", "the PTX ends early");
    const size_t length =
        std::max<size_t>(std::ranges::find_if_not(rest_, is_in_word) - rest_.begin(), 1);
    const std::string_view token = rest_.substr(0, length);
    rest_.remove_prefix(token.size());
    return std::exchange(next_, token);
  }

  bool skip(std::string_view token) { return next_ == token && !take().empty(); }

 private:
  std::string_view rest_;
  std::string_view next_ = " ";
};

uint64_t number_in(std::string_view token) {
  const std::string digits(token);
  const bool is_float = token.starts_with("0f") || token.starts_with("0d");
  return is_float ? std::stoull(digits.substr(2), nullptr, 16) : std::stoull(digits, nullptr, 0);
}

struct Variable {
  /// From after its space up to its size, such as ".align 8 .b8 name[16]".
  explicit Variable(Tokens& tokens) {
    if (tokens.skip(".align")) tokens.take();
    bytes = number_in(tokens.take().substr(2)) / 8;
    name = tokens.take();
    if (!tokens.skip("[")) return;
    bytes *= number_in(tokens.take());
    tokens.take();
  }

  std::string_view name;
  size_t bytes;
};

/// Translates one function onto the end of a kernel's code.
class Translator {
 public:
  Translator(std::string_view module, Kernel& kernel) : module_(module), kernel_(kernel) {}

  /// `header` is where its results and parameters are listed. Those of a call are in the caller's
  /// registers, and a kernel, which has no `arguments`, has its own in memory.
  void translate(size_t header, const std::vector<int>* arguments) {
    Tokens tokens(module_.substr(header));
    for (size_t given = 0; !tokens.skip("{");) {
      if (tokens.take() != ".param") continue;
      const Variable parameter(tokens);
      scopes_[0][parameter.name] = arguments != nullptr ? Name{arguments->at(given++), true}
                                                        : Name{stored(parameter, Space::param)};
      if (arguments == nullptr) kernel_.parameters.emplace_back(kernel_.storage.back());
    }
    is_call_ = arguments != nullptr;
    while (!scopes_.empty()) statement(tokens);
    labels_["ret"] = std::ssize(kernel_.code);
    for (const auto& [index, label] : branches_) kernel_.code[index].offset = labels_.at(label);
  }

 private:
  struct Name {
    int number;
    /// A call's parameter has a register for each four bytes.
    bool is_passed = false;
  };

  int new_registers(size_t count, uint64_t value = 0xDEADBEEFDEADBEEF) {
    std::vector<uint64_t>& all = kernel_.initial_registers;
    all.resize(all.size() + count, value);
    return static_cast<int>(all.size() - count);
  }

  /// A register with the address of new memory for the variable.
  int stored(const Variable& variable, Space space) {
    uint64_t address = kernel_.shared_bytes + 16;
    if (space == Space::shared) {
      kernel_.shared_bytes = address + ((variable.bytes + 15) / 16 * 16);
    } else {
      address = reinterpret_cast<uintptr_t>(kernel_.storage.emplace_back(variable.bytes).data());
    }
    kernel_.regions.push_back({address, address + variable.bytes, space});
    return new_registers(1, address);
  }

  /// One that is declared outside of the function, perhaps with its bytes.
  int module_variable(std::string_view name) {
    const size_t found = module_.find(text(" {}[", name));
    tapegrad::require(found != std::string_view::npos, "the PTX name {} is unknown", name);
    Tokens tokens(module_.substr(module_.rfind('\n', found)));
    const Space space = tokens.take() == ".shared" ? Space::shared : Space::global;
    const int address = stored(Variable(tokens), space);
    for (size_t i = 0; !tokens.skip(";");) {
      const std::string_view token = tokens.take();
      if (std::isdigit(token[0]) != 0)
        kernel_.storage.back().at(i++) = static_cast<std::byte>(number_in(token));
    }
    return address;
  }

  Name named(std::string_view token) {
    for (size_t depth = scopes_.size(); depth-- > 0;) {
      if (const auto found = scopes_[depth].find(token); found != scopes_[depth].end())
        return found->second;
    }
    if (token == "%tid.x") return {thread_index};
    if (token == "%ctaid.x") return {block_index};
    if (std::isdigit(token[0]) != 0 || token[0] == '-')
      return scopes_[0][token] = {new_registers(1, number_in(token))};
    const bool is_numbered =
        std::ranges::count(families_, token.substr(0, token.find_first_of("0123456789"))) > 0;
    return scopes_[0][token] = {is_numbered ? new_registers(1) : module_variable(token)};
  }

  void declare(std::string_view directive, Tokens& tokens) {
    if (directive == ".reg") {
      for (tokens.take(); tokens.peek() != ";"; tokens.skip(",")) {
        const std::string_view name = tokens.take();
        if (tokens.peek() == "<") {
          families_.push_back(name);
          break;
        }
        scopes_.back()[name] = {new_registers(1)};
      }
    } else if (directive == ".local") {
      const Variable frame(tokens);
      const int address = new_registers(1);
      emit("add.u64", {address, local_frame, new_registers(1, kernel_.local_bytes)});
      kernel_.local_bytes += (frame.bytes + 15) / 16 * 16;
      scopes_.back()[frame.name] = {address};
    } else if (directive == ".shared") {
      const Variable variable(tokens);
      scopes_.back()[variable.name] = {stored(variable, Space::shared)};
    } else if (directive == ".param") {
      const Variable variable(tokens);
      scopes_.back()[variable.name] = {new_registers((variable.bytes + 3) / 4), true};
    } else {
      tapegrad::require(directive == ".pragma", "the PTX directive {} is unknown", directive);
    }
    while (tokens.take() != ";") continue;
  }

  Instruction& emit(std::string_view opcode, std::vector<int> operands,
                    std::string_view form = "") {
    Instruction& instruction = kernel_.code.emplace_back(instruction_named(opcode, form));
    instruction.operands = std::move(operands);
    return instruction;
  }

  void call(Tokens& tokens) {
    std::vector<int> arguments;
    std::string_view function;
    for (std::string_view token; (token = tokens.take()) != ";";) {
      if (scopes_.back().contains(token)) {
        arguments.push_back(named(token).number);
      } else if (token.size() > 1) {
        function = token;
      }
    }
    const size_t definition = module_.rfind(text(" {}(", function));
    Translator(module_, kernel_).translate(module_.rfind(".func", definition), &arguments);
  }

  Instruction& operation(std::string_view opcode, Tokens& tokens) {
    if (opcode.starts_with("bra") || (opcode == "ret" && is_call_)) {
      branches_.emplace_back(kernel_.code.size(), opcode == "ret" ? opcode : tokens.take());
      tokens.take();
      return emit("bra", {});
    }
    std::vector<int> operands;
    std::string_view form;
    int64_t offset = 0;
    for (std::string_view token; (token = tokens.take()) != ";";) {
      if (token == "{" && opcode.starts_with("mov.")) form = operands.empty() ? " unpack" : " pack";
      if (token.size() == 1 && std::strchr("{},|]", token[0]) != nullptr) continue;
      Name name = named(token == "[" ? tokens.take() : token);
      if (tokens.skip("+")) offset = static_cast<int64_t>(number_in(tokens.take()));
      if (name.is_passed) {
        tapegrad::require(opcode.find(".v") == std::string_view::npos, "{} is unknown in a call",
                          opcode);
        name.number += static_cast<int>(offset / 4);
        opcode = "mov.b64";
      }
      operands.push_back(name.number);
    }
    Instruction& instruction = emit(opcode, std::move(operands), form);
    instruction.offset = offset;
    return instruction;
  }

  void statement(Tokens& tokens) {
    const std::string_view first = tokens.take();
    if (first == "{") {
      scopes_.emplace_back();
    } else if (first == "}") {
      scopes_.pop_back();
    } else if (first[0] == '.') {
      declare(first, tokens);
    } else if (tokens.skip(":")) {
      labels_[first] = std::ssize(kernel_.code);
    } else if (first == "call.uni") {
      call(tokens);
    } else if (first == "@") {
      const bool is_negated = tokens.skip("!");
      const int guard = named(tokens.take()).number;
      Instruction& instruction = operation(tokens.take(), tokens);
      instruction.guard = guard;
      instruction.is_negated = is_negated;
    } else {
      operation(first, tokens);
    }
  }

  std::string_view module_;
  Kernel& kernel_;
  bool is_call_ = false;
  std::vector<std::map<std::string_view, Name>> scopes_{1};
  /// Registers such as %r, which are declared by the hundred and get their places when first used.
  std::vector<std::string_view> families_;
  std::map<std::string_view, int64_t> labels_;
  std::vector<std::pair<size_t, std::string_view>> branches_;
};

template <class T>
T read_at(const char* at) {
  T value;
  std::memcpy(&value, at, sizeof value);
  return value;
}

}  // namespace

Module::Module(const void* fat_binary) {
  // After a header of 16 bytes come entries, each with its kind, the size of its own header, and
  // the size of what follows that. PTX is of kind 1, and is a Zstandard frame from CUDA 13 on.
  const char* entry = static_cast<const char*>(fat_binary) + 16;
  const char* end = entry + read_at<uint64_t>(entry - 8);
  for (; entry < end && text_.empty();
       entry += read_at<uint32_t>(entry + 4) + read_at<uint64_t>(entry + 8)) {
    const char* frame = entry + read_at<uint32_t>(entry + 4);
    const size_t bytes = ZSTD_findFrameCompressedSize(frame, end - frame);
    if (read_at<uint16_t>(entry) != 1 || ZSTD_isError(bytes) != 0) continue;
    text_.resize(ZSTD_getFrameContentSize(frame, bytes));
    ZSTD_decompress(text_.data(), text_.size(), frame, bytes);
  }
  tapegrad::require(!text_.empty(), "the fat binary has no PTX as CUDA 13 packs it");
}

Kernel& Module::kernel(const std::string& name) {
  if (const auto found = kernels_.find(name); found != kernels_.end()) return found->second;
  const size_t header = text_.find(text(".entry {}(", name));
  tapegrad::require(header != std::string::npos, "the PTX has no kernel {}", name);
  Kernel kernel;
  kernel.initial_registers.resize(special_count);
  Translator(text_, kernel).translate(header, nullptr);
  return kernels_[name] = std::move(kernel);
}

}  // namespace ptx
