#pragma once

#include <fmt/format.h>

#include <filesystem>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "tapegrad/io/option.h"
#include "tapegrad/io/paths.h"

// A command is plain data, so that only parse.cpp has to compile the parser library.

namespace tapegrad::cli {

struct Command {
  std::string name = {};
  std::string summary = {};
  std::string example = {};
  std::vector<Option> options = {};
  /// Returns the exit status. It owns what the options write to.
  std::function<int()> run = {};
};

/// "--batch-size" for "batch_size". A name in upper case is that of a positional argument.
std::string flag_of(std::string_view option);

/// As a POSIX shell reads it back.
std::string shell_quoted(const std::string& word);

/// Sets the options of the command that the arguments name, and returns it. Returns nothing if they
/// asked for the help or the version, which has been printed.
const Command* parse(const std::vector<Command>& commands,
                     const std::function<std::string()>& version, int argc,
                     const char* const* argv);

/// Any OptionError means that the command line is wrong, which gives the exit status 2.
inline void require_usage(bool condition, const std::string& message) {
  if (!condition) throw OptionError(message);
}

/// A path that cannot be reached is none, and whatever opens it says why.
inline bool is_folder(const std::string& path) {
  std::error_code error;
  return std::filesystem::is_directory(path, error);
}

const std::vector<Command>& commands();

Command train_command();
Command sample_command();
Command apply_command();
Command reconstruct_command();
Command encode_command();
Command decode_command();
Command evaluate_command();
Command export_command();
Command inspect_command();
Command completion_command();

}  // namespace tapegrad::cli
