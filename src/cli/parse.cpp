#include <CLI/CLI.hpp>
#include <algorithm>
#include <cctype>

#include "command.h"

namespace tapegrad::cli {
namespace {

void add_option(CLI::App& app, const Option& option) {
  const std::string flag = flag_of(option.name);
  if (option.value.empty()) {
    // "--flip=false" turns off what a settings file has turned on.
    app.add_flag_function(
           flag, [&option](int64_t count) { option.set(count > 0 ? "true" : "false"); },
           option.help)
        ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
    return;
  }
  const CLI::callback_t take = [&option](const CLI::results_t& values) {
    option.set(values.back());
    return true;
  };
  app.add_option(flag, take, option.help)
      ->type_name(option.value)
      ->required(option.required)
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

}  // namespace

std::string flag_of(std::string_view option) {
  std::string name(option);
  if (std::isupper(name[0]) != 0) return name;
  std::ranges::replace(name, '_', '-');
  return "--" + name;
}

std::string shell_quoted(const std::string& word) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || std::string_view("+,-./_").find(c) != std::string::npos;
  };
  if (!word.empty() && std::ranges::all_of(word, is_plain)) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? R"('\'')" : std::string(1, c);
  return quoted + "'";
}

const Command* parse(const std::vector<Command>& commands,
                     const std::function<std::string()>& version, int argc,
                     const char* const* argv) {
  CLI::App app("Trains small diffusion and audio models, and samples them.", "tapegrad");
  app.set_version_flag("--version", version, "Print the version and the back ends, and exit");
  app.footer("Example:\n  " + commands.front().example +
             "\n\n`tapegrad COMMAND --help` says more.");
  app.get_formatter()->column_width(34);
  app.require_subcommand(0, 1);
  for (const Command& command : commands) {
    CLI::App* own = app.add_subcommand(command.name, command.summary);
    own->footer("Example:\n  " + command.example);
    for (const Option& option : command.options) add_option(*own, option);
  }

  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return nullptr;
  } catch (const CLI::ParseError& error) {
    // A misspelt flag is the cause, also of whatever is then missing.
    const std::vector<std::string> unknown = app.remaining(true);
    if (unknown.empty()) throw OptionError(error.what());
    throw OptionError(
        (app.get_subcommands().empty() ? "there is no command " : "unexpected argument ") +
        unknown.front());
  }
  for (const Command& command : commands) {
    if (app.got_subcommand(command.name)) return &command;
  }
  std::string names;
  for (const Command& command : commands) names += (names.empty() ? "" : ", ") + command.name;
  throw OptionError("expected a command: " + names);
}

}  // namespace tapegrad::cli
