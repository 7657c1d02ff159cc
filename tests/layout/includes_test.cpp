#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <filesystem>
#include <fstream>
#include <map>
#include <string>
#include <vector>

namespace tapegrad {
namespace {

namespace fs = std::filesystem;

// Each may include itself and those before it.
constexpr std::array<std::string_view, 10> layers = {"core",  "io",   "kernels", "autograd", "nn",
                                                     "optim", "data", "train",   "capi",     "cli"};

struct Line {
  /// From the folder that was searched.
  std::string file;
  std::string text;
};

std::vector<Line> lines_under(const std::string& name) {
  const fs::path folder = fs::path(TAPEGRAD_SOURCE_DIR) / name;
  std::vector<Line> found;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (!entry.is_regular_file()) continue;
    const std::string relative = entry.path().lexically_relative(folder);
    std::ifstream file(entry.path());
    for (std::string line; std::getline(file, line);) found.push_back({relative, line});
  }
  return found;
}

/// Only the header of each, with its quotes or angle brackets.
std::vector<Line> includes_under(const std::string& folder) {
  std::vector<Line> found;
  for (const auto& [file, line] : lines_under(folder)) {
    const size_t open = line.find_first_of("\"<");
    if (!line.starts_with("#include") || open == std::string::npos) continue;
    const size_t close = line.find_first_of("\">", open + 1);
    found.push_back({file, line.substr(open, close + 1 - open)});
  }
  EXPECT_FALSE(found.empty()) << folder;
  return found;
}

/// Whatever looks like a flag between the first and the last quote of a line of code.
std::vector<std::string> quoted_flags(const std::string& line) {
  std::vector<std::string> flags;
  const size_t open = line.find('"');
  if (open == std::string::npos || line.find("//") < open) return flags;
  for (size_t at = open; (at = line.find("--", at + 1)) < line.rfind('"');) {
    const size_t end = line.find_first_not_of("abcdefghijklmnopqrstuvwxyz-", at);
    if (std::islower(line[at + 2]) != 0) flags.push_back(line.substr(at, end - at));
  }
  return flags;
}

/// One past the last layer for a path that is in none.
size_t layer_of(std::string_view path) {
  if (path.starts_with("tapegrad/")) path.remove_prefix(path.find('/') + 1);
  return std::ranges::find(layers, path.substr(0, path.find('/'))) - layers.begin();
}

/// The folders of a layer's sources and of its public headers, as far as it has them.
std::vector<std::string> folders_of(std::string_view layer) {
  std::vector<std::string> folders;
  for (const char* parent : {"", "src/", "include/tapegrad/"}) {
    const std::string folder = parent + std::string(layer);
    if (fs::exists(fs::path(TAPEGRAD_SOURCE_DIR) / folder)) folders.push_back(folder);
  }
  return folders;
}

TEST(Layout, FourLayersStandAtTheTopAndTheOthersInSrc) {
  const fs::path root = TAPEGRAD_SOURCE_DIR;
  for (const std::string_view layer : layers) {
    const bool at_top =
        layer == "autograd" || layer == "nn" || layer == "optim" || layer == "kernels";
    EXPECT_EQ(fs::is_directory(root / layer), at_top) << layer;
    EXPECT_EQ(fs::is_directory(root / "src" / layer), !at_top) << layer;
  }
  for (const char* parent : {"src", "include/tapegrad"}) {
    for (const auto& entry : fs::directory_iterator(root / parent)) {
      if (!entry.is_directory()) continue;
      EXPECT_LT(layer_of(entry.path().filename().native()), layers.size()) << entry.path();
    }
  }
}

TEST(Layout, NoFolderHasMoreThan32Files) {
  std::map<fs::path, int> files;
  for (const char* top :
       {"autograd", "bench", "examples", "include", "kernels", "nn", "optim", "src", "tests"}) {
    for (const auto& entry :
         fs::recursive_directory_iterator(fs::path(TAPEGRAD_SOURCE_DIR) / top)) {
      files[entry.path().parent_path()] += entry.is_regular_file() ? 1 : 0;
    }
  }
  for (const auto& [folder, count] : files) EXPECT_LE(count, 32) << folder;
}

TEST(Includes, EachLayerUsesOnlyThoseAboveIt) {
  for (size_t layer = 0; layer < layers.size(); ++layer) {
    for (const std::string& folder : folders_of(layers[layer])) {
      for (const auto& [file, header] : includes_under(folder)) {
        // Highway includes each tuned file again, through a header of its own.
        const bool foreign =
            header[0] == '<' ? !header.starts_with("<tapegrad/") : header.starts_with("\"hwy/");
        const bool beside = header.find('/') == std::string::npos;
        EXPECT_TRUE(foreign || beside || layer_of(header.substr(1)) <= layer)
            << folder << "/" << file << " includes " << header;
      }
    }
  }
}

// It puts a unique symbol into whatever calls it, and a plug-in with one can never be unloaded.
TEST(Includes, PublicHeadersNeverCallMakeShared) {
  for (const auto& entry : fs::recursive_directory_iterator(TAPEGRAD_SOURCE_DIR "/include")) {
    std::ifstream file(entry.path());
    for (std::string line; entry.is_regular_file() && std::getline(file, line);) {
      EXPECT_EQ(line.find("make_shared"), std::string::npos) << entry.path();
    }
  }
}

TEST(Includes, PublicHeadersNeedOnlyTheStandardLibrary) {
  for (const auto& [file, header] : includes_under("include/tapegrad")) {
    // The one header whose job is to convert to and from Eigen, and which no other includes.
    if (file.ends_with("eigen.h") && header.starts_with("<Eigen/")) continue;
    if (file.starts_with("capi/") && (header == "<dlpack/dlpack.h>" || header.starts_with("<std")))
      continue;
    const bool standard = header[0] == '<' && header.find_first_of("./") == std::string::npos;
    const bool ours = header.starts_with("\"tapegrad/") && !header.ends_with("eigen.h\"");
    EXPECT_TRUE(standard || ours) << file << " includes " << header;
  }
}

TEST(Includes, TheCommandLineAndTheCInterfaceUseOnlyPublicHeaders) {
  for (const std::string folder : {"src/cli", "src/capi"}) {
    for (const auto& [file, header] : includes_under(folder)) {
      const fs::path path = header.substr(1, header.size() - 2);
      const bool is_public = *path.begin() == "tapegrad";
      const bool own =
          !path.has_parent_path() && fs::exists(fs::path(TAPEGRAD_SOURCE_DIR) / folder / path);
      const bool foreign = header[0] == '<' && layer_of(path.native()) == layers.size();
      EXPECT_TRUE(is_public || own || foreign) << folder << "/" << file << " includes " << header;
    }
  }
}

TEST(Messages, OfTheLibraryHoldNoFlagOfTheCommandLine) {
  constexpr std::array of_launchers = {"--bind-to", "--cpus-per-task", "--mpi"};
  for (const std::string_view layer : layers) {
    if (layer == "cli") continue;
    for (const std::string& folder : folders_of(layer)) {
      for (const auto& [file, line] : lines_under(folder)) {
        for (const std::string& flag : quoted_flags(line)) {
          EXPECT_EQ(std::ranges::count(of_launchers, flag), 1)
              << folder << "/" << file << " says " << flag << "; name the option in backticks";
        }
      }
    }
  }
}

}  // namespace
}  // namespace tapegrad
