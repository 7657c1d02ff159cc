#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <new>

#include "command.h"
#include "core/check.h"
#include "core/own_libraries.h"
#include "io/file.h"
#include "progress.h"
#include "tapegrad/core/gpu.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::cli {
namespace {

std::string version() {
  std::string back_ends = text("cpu ({})", kernels::instruction_set());
  if (cuda_available()) {
    back_ends += ", " + device_name(cuda);
  } else if (is_built("cuda")) {
    back_ends += ", cuda (no working GPU)";
  }
  for (const char* name : {"mpi", "nccl"}) {
    if (is_built(name)) back_ends += text(", {}", name);
  }
  return text("tapegrad {}\nback ends: {}", TAPEGRAD_VERSION, back_ends);
}

int run(int argc, const char* const* argv) {
  const std::vector<Command> commands = {
      train_command(),  sample_command(),   reconstruct_command(), encode_command(),
      decode_command(), evaluate_command(), export_command(),      inspect_command(),
  };
  const Command* command = parse(commands, version, argc, argv);
  const int status = command != nullptr ? command->run() : 0;
  require(std::fflush(stdout) == 0, "cannot write to standard output");
  return status;
}

}  // namespace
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
  } catch (const tapegrad::cli::UsageError& error) {
    say("error: " + tapegrad::io::escaped(error.what()) + "\nRun with --help for the options.");
    return 2;
  } catch (const std::bad_alloc&) {
    say("error: out of memory");
  } catch (const std::exception& error) {
    say(std::string("error: ") + error.what());
  }
  return 1;
}
