#include <gmock/gmock.h>

#include <cstdlib>

#include "cli/program.h"
#include "core/check.h"
#include "io/file.h"

namespace tapegrad::test {
namespace {

using testing::HasSubstr;
using testing::Not;

/// Each prints what its shell offers at the end of the line in $LINE. zsh completes only at a
/// terminal.
const std::map<std::string, std::string> drivers = {
    {"bash",
     R"(source ./script; read -ra COMP_WORDS <<<"$LINE."; COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
                compopt() { ls; }; _tapegrad tapegrad "${COMP_WORDS[-1]%.}" "${COMP_WORDS[-2]}"
                printf '%s\n' "${COMPREPLY[@]}")"},
    {"fish", R"(source ./script; complete -C "$LINE")"},
    {"zsh", R"(zmodload zsh/zpty; zpty shell zsh -f
               zpty -w shell 'autoload compinit; compinit -Du; source ./script; LISTMAX=999'
               zpty -w shell 'offer() { zle complete-word; zle -R; print "\nfini""shed"; }; zle -N offer; bindkey ^T offer'
               zpty -wn shell "$LINE"$'\x14'; zpty -r shell seen '*finished*'; print -r -- "$seen"; zpty -d shell)"}};

class Completion : public testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    if (!shell("command -v " + GetParam())) GTEST_SKIP() << "run scripts/setup shells";
    scratch_.write("script", run({"completion", GetParam()}).out);
    scratch_.write("driver", drivers.at(GetParam()));
    scratch_.write("some-file.toml", "");
  }

  std::string offered(const std::string& line) const {
    EXPECT_TRUE(
        shell(text("HOME=$PWD TERM=xterm LINE='{}' timeout 30 {} driver", line, GetParam())));
    return io::read_file(scratch_ / "out");
  }

 private:
  bool shell(const std::string& command) const {
    // NOLINTNEXTLINE(cert-env33-c)
    return std::system(text("cd '{}' && {} >out", scratch_.path(), command).c_str()) == 0;
  }

  Scratch scratch_;
};

TEST_P(Completion, OffersCommandsFlagsChoicesAndFiles) {
  EXPECT_THAT(offered("tapegrad rec"), HasSubstr("onstruct"));
  EXPECT_THAT(offered("tapegrad train "),
              testing::AllOf(HasSubstr("vocoder"), Not(HasSubstr("some-file"))));
  EXPECT_THAT(offered("tapegrad train image --label-p"), HasSubstr("attern"));
  EXPECT_THAT(offered("tapegrad export x --format "), HasSubstr("safetensors"));
  EXPECT_THAT(offered("tapegrad train --config "), HasSubstr("some-file.toml"));
  EXPECT_THAT(offered("tapegrad sample "), HasSubstr("some-file.toml"));
  EXPECT_THAT(offered("tapegrad sample x --bit"), Not(HasSubstr("-rate")));
}

INSTANTIATE_TEST_SUITE_P(, Completion, testing::Values("bash", "fish", "zsh"),
                         [](const auto& info) { return info.param; });

}  // namespace
}  // namespace tapegrad::test
