#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "command.h"
#include "progress.h"
#include "tapegrad/core/back_ends.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::cli {
namespace {

std::string version() {
  std::string back_ends = fmt::format("cpu ({})", kernels::instruction_set());
  if (cuda_available()) {
    back_ends += ", " + device_name(cuda);
  } else if (is_built("cuda")) {
    back_ends += ", cuda (no working GPU)";
  }
  for (const char* name : {"mpi", "nccl"}) {
    if (is_built(name)) back_ends += fmt::format(", {}", name);
  }
  return fmt::format("tapegrad {}\nback ends: {}", TAPEGRAD_VERSION, back_ends);
}

/// The flag for an option that the library names in a message.
std::string spelling(std::string_view name) {
  if (name == "width and height") return flag_of("size");
  for (const Command& command : commands()) {
    if (std::ranges::count(command.options, name, &Option::name) > 0) return flag_of(name);
  }
  return "";
}

int run(int argc, const char* const* argv) {
  // Made before the spelling is set, which reads them.
  const std::vector<Command>& all = commands();
  set_option_spelling(spelling);
  const Command* command = parse(all, version, argc, argv);
  const int status = command != nullptr ? command->run() : 0;
  if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
  return status;
}

}  // namespace

const std::vector<Command>& commands() {
  static const std::vector<Command> all = {
      train_command(),   sample_command(),     apply_command(),    reconstruct_command(),
      encode_command(),  decode_command(),     evaluate_command(), export_command(),
      inspect_command(), completion_command(),
  };
  return all;
}

}  // namespace tapegrad::cli

int main(int argc, char** argv) {
  using tapegrad::cli::say;
  // Past a limit on file sizes, a write then fails as on a full disk, rather than ending the
  // process.
  std::signal(SIGXFSZ, SIG_IGN);
  tapegrad::set_warning_handler(
      [](std::string_view line) { say("warning: " + std::string(line)); });
  try {
    return tapegrad::cli::run(argc, argv);
  } catch (const tapegrad::OptionError& error) {
    say("error: " + tapegrad::io::escaped(error.what()) + "\nRun with --help for the options.");
    return 2;
  } catch (const std::bad_alloc&) {
    say("error: out of memory");
  } catch (const std::exception& error) {
    say(std::string("error: ") + error.what());
  }
  return 1;
}
