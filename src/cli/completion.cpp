// Scripts for the shells, written from the table of commands.

#include <fmt/ranges.h>

#include <algorithm>
#include <memory>

#include "command.h"

namespace tapegrad::cli {
namespace {

using Script = std::string (*)(const std::vector<Command>&);

bool is_positional(const Option& option) { return !flag_of(option.name).starts_with("--"); }

/// With spaces between them, or "" if the value is not a choice.
std::string choices_of(const Option& option) {
  std::string choices = option.value.find('|') != std::string::npos ? option.value : "";
  std::ranges::replace(choices, '|', ' ');
  return choices;
}

std::string with_backslashes(std::string_view text, std::string_view specials) {
  std::string result;
  for (const char c : text)
    result += specials.find(c) != std::string::npos ? std::string{'\\', c} : std::string{c};
  return result;
}

/// Each flag's help without its default, which may depend on the machine.
std::string hint_of(const Option& option) { return option.help.substr(0, option.help.find(" (")); }

std::string bash_script(const std::vector<Command>& commands) {
  const auto reply = [](const Option& option) {
    if (option.is_path()) return std::string("compopt -o default");
    return fmt::format("words='{}'", choices_of(option));
  };
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += command.name + " ";
    std::string flags;
    std::string operand = "words=";
    for (const Option& option : command.options) {
      if (is_positional(option)) {
        operand = reply(option);
        continue;
      }
      flags += flag_of(option.name) + " ";
      if (!option.value.empty())
        cases +=
            fmt::format("    {}/{}/*) {} ;;\n", command.name, flag_of(option.name), reply(option));
    }
    cases += fmt::format("    {0}/*/-) words='{1}--help' ;;\n    {0}/*) {2} ;;\n", command.name,
                         flags, operand);
  }
  return fmt::format(R"sh(_tapegrad() {{
  local command=${{COMP_WORDS[1]}} word=$2 before=$3 words=
  ((COMP_CWORD > 1)) || command=
  [[ $before != = ]] || before=${{COMP_WORDS[COMP_CWORD - 2]}}
  case $command/$before/${{word:0:1}} in
    /*) words='{}--help --version' ;;
{}  esac
  mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}}
complete -F _tapegrad tapegrad
)sh",
                     names, cases);
}

std::string zsh_script(const std::vector<Command>& commands) {
  std::string names;
  std::string cases;
  for (const Command& command : commands) {
    names += fmt::format("    {}\n", shell_quoted(command.name + ":" + command.summary));
    cases += fmt::format("    {}) _arguments '--help[Say more]'", command.name);
    for (const Option& option : command.options) {
      std::string spec =
          is_positional(option)
              ? ""
              : fmt::format("{}{}[{}]", flag_of(option.name), option.value.empty() ? "" : "=",
                            with_backslashes(hint_of(option), "[]"));
      if (!option.value.empty()) {
        const std::string choices = choices_of(option);
        spec += fmt::format(":{}:{}", option.name,
                            option.is_path()  ? "_files"
                            : choices.empty() ? " "
                                              : "(" + choices + ")");
      }
      cases += " \\\n      " + shell_quoted(spec);
    }
    cases += " ;;\n";
  }
  return fmt::format(R"sh(#compdef tapegrad
_tapegrad() {{
  local -a names=(
{}  )
  ((CURRENT > 2)) || {{ _describe command names; return; }}
  shift words
  ((CURRENT--))
  case $words[1] in
{}  esac
}}
if [[ $zsh_eval_context[-1] == loadautofunc ]]; then _tapegrad; else compdef _tapegrad tapegrad; fi
)sh",
                     names, cases);
}

std::string fish_script(const std::vector<Command>& commands) {
  const auto quoted = [](const std::string& text) {
    return "'" + with_backslashes(text, "'\\") + "'";
  };
  std::string script = R"sh(function __tapegrad_runs
  set -l words (commandline -opc)
  test "$words[2]" = "$argv"
end
complete -c tapegrad -l help
complete -c tapegrad -f -n __tapegrad_runs
)sh";
  for (const Command& command : commands) {
    script += fmt::format("complete -c tapegrad -f -n __tapegrad_runs -a {} -d {}\n", command.name,
                          quoted(command.summary));
    for (const Option& option : command.options) {
      script += fmt::format("complete -c tapegrad -n '__tapegrad_runs {}'", command.name);
      if (!is_positional(option)) {
        script += fmt::format(" -l {}{} -d {}", flag_of(option.name).substr(2),
                              option.value.empty() ? "" : " -r", quoted(hint_of(option)));
      }
      const std::string choices = choices_of(option);
      script += option.is_path()  ? " -F\n"
                : choices.empty() ? " -f\n"
                                  : " -f -a " + quoted(choices) + "\n";
    }
  }
  return script;
}

}  // namespace

Command completion_command() {
  const auto script = std::make_shared<Script>();
  return {.name = "completion",
          .summary = "Print the script with which a shell completes these commands",
          .example = "source <(tapegrad completion bash)",
          .options = {required(choice_option(
              "SHELL", *script, {{"bash", bash_script}, {"zsh", zsh_script}, {"fish", fish_script}},
              "Which shell"))},
          .run = [script] {
            fmt::print("{}", (*script)(commands()));
            return 0;
          }};
}

}  // namespace tapegrad::cli
