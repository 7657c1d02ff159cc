#include "data/find_files.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "core/check.h"
#include "io/file.h"
#include "io/folder.h"
#include "nn/saved/model_files.h"
#include "tapegrad/io/file_info.h"

namespace tapegrad::train {
namespace {

namespace fs = std::filesystem;

/// Dot files, and what macOS and Synology add to archives and shares.
bool is_hidden(std::string_view name) {
  return name.starts_with('.') || name == "__MACOSX" || name == "@eaDir";
}

bool contains(const fs::path& outer, const fs::path& inner) {
  return std::ranges::mismatch(outer, inner).in1 == outer.end();
}

class Search {
 public:
  Search(const std::string& folder, const std::function<bool(std::string_view)>& wanted, int depth)
      : given_(folder), wanted_(wanted), max_depth_(depth) {}

  std::vector<DataFile> run() {
    std::error_code error;
    root_ = fs::canonical(given_, error);
    require(!error, "{}: cannot be read: {}", io::escaped(given_), error.message());
    waiting_.insert({.real = root_});
    while (!waiting_.empty()) visit(waiting_.extract(waiting_.begin()).value());
    std::ranges::sort(files_, {}, &DataFile::name);
    return std::move(files_);
  }

 private:
  /// A folder with several names is searched once, under the first with the fewest links.
  struct Folder {
    int links = 0;
    std::string name = {};
    fs::path real = {};
    int depth = 0;

    bool operator<(const Folder& other) const {
      return std::tie(links, name) < std::tie(other.links, other.name);
    }
  };

  void visit(const Folder& folder) {
    if (!visited_.insert(folder.real).second) return;
    std::error_code error;
    // A run inside the data must not be trained on its own samples.
    if (folder.depth > 0 && is_run(folder.real)) return;
    for (fs::directory_iterator entry(folder.real, error); !error && entry != end(entry);
         entry.increment(error)) {
      add(folder, *entry);
    }
    if (!error) return;
    require(folder.depth > 0, "{}: cannot be read: {}", io::escaped(given_), error.message());
    warn(text("skipping the folder {}: {}", io::escaped((fs::path(given_) / folder.name).native()),
              error.message()));
  }

  void add(const Folder& parent, const fs::directory_entry& entry) {
    const std::string_view own_name = base_name(entry.path().native());
    if (is_hidden(own_name)) return;
    const std::string name = parent.name + std::string(own_name);
    std::error_code error;
    if (!entry.is_directory(error)) {
      if (!wanted_(own_name)) return;
      const auto bytes = static_cast<int64_t>(entry.file_size(error));
      files_.push_back({.name = name, .bytes = error ? 0 : bytes});
    } else if (parent.depth < max_depth_) {
      const bool link = entry.is_symlink(error);
      const fs::path real = link ? fs::canonical(entry.path(), error) : entry.path();
      // A link that leads upwards is a loop, and would take in the neighbours of the data too.
      if (error || contains(real, parent.real) || contains(real, root_)) return;
      waiting_.insert({.links = parent.links + (link ? 1 : 0),
                       .name = name + "/",
                       .real = real,
                       .depth = parent.depth + 1});
    }
  }

  const std::string& given_;
  const std::function<bool(std::string_view)>& wanted_;
  int max_depth_;
  fs::path root_;
  std::set<Folder> waiting_;
  std::set<std::string> visited_;
  std::vector<DataFile> files_;
};

}  // namespace

std::vector<DataFile> find_files(const std::string& folder,
                                 const std::function<bool(std::string_view)>& wanted,
                                 int max_depth) {
  return Search(folder, wanted, max_depth).run();
}

bool is_run(const std::string& folder) {
  return io::exists(folder + "/metrics.jsonl") || io::exists(folder + "/" + checkpoint_name);
}

bool has_media_extension(std::string_view name, Media media) {
  using enum io::FileKind;
  return io::kind_by_name(name) == (media == Media::images ? image : clip);
}

}  // namespace tapegrad::train
