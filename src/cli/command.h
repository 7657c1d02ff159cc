#pragma once

#include <functional>
#include <stdexcept>
#include <string>
#include <vector>

// A command is plain data, so that only parse.cpp has to compile the parser library.

namespace tapegrad::cli {

/// The command line is wrong, which gives the exit status 2.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Flag {
  /// "--steps", or "MODEL" for a positional argument.
  std::string name = {};
  /// What the help calls its value, as in "PATH". A switch has none.
  std::string value = {};
  std::string help = {};
  /// Takes the value, or throws a UsageError.
  std::function<void(const std::string&)> set = {};
  bool required = false;
};

struct Command {
  std::string name = {};
  std::string summary = {};
  std::string example = {};
  std::vector<Flag> flags = {};
  /// Returns the exit status. It owns what the flags write to.
  std::function<int()> run = {};
};

/// Sets the flags of the command that the arguments name, and returns it. Returns nothing if they
/// asked for the help or the version, which has been printed.
const Command* parse(const std::vector<Command>& commands,
                     const std::function<std::string()>& version, int argc,
                     const char* const* argv);

Command train_command();
Command sample_command();
Command reconstruct_command();
Command encode_command();
Command decode_command();
Command evaluate_command();
Command export_command();
Command inspect_command();

}  // namespace tapegrad::cli
