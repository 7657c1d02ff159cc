#include <algorithm>
#include <array>
#include <map>

#include "data/find_files.h"
#include "data/labels.h"
#include "data/tables.h"
#include "io/file.h"
#include "io/text.h"

namespace tapegrad::train {
namespace {

constexpr std::array<std::string_view, 6> caption_columns = {"text", "caption", "captions",
                                                             "tags", "prompt",  "description"};

bool is_caption_file(std::string_view name) {
  return io::extension(name) == ".txt" || io::extension(name) == ".caption";
}

void add_to(std::string& caption, const std::string& more) {
  if (more.find_first_not_of(" ,\t\r\n") != std::string::npos) caption += more + "\n";
}

}  // namespace

void read_captions(const std::string& folder, const std::vector<DataFile>& tables,
                   std::vector<DataFile>& files) {
  const FileIndex index(files);
  for (const DataFile& file : tables) {
    const Table table(folder, file.name);
    for (const std::string_view name : caption_columns) {
      const auto column = table.column(std::array{name});
      if (!column) continue;
      for (const auto& cell : table.cells(*column, index))
        add_to(files[cell.file].caption, cell.value);
    }
  }

  const bool is_flat = std::ranges::none_of(
      files, [](const DataFile& file) { return file.name.find('/') != std::string::npos; });
  std::multimap<std::string, std::string> beside;
  for (const DataFile& file :
       find_files(folder.empty() ? "." : folder, is_caption_file, is_flat ? 0 : INT_MAX)) {
    beside.emplace(without_extension(io::normalized(file.name)), folder + file.name);
  }
  for (DataFile& file : files) {
    // Some tools add their extension to the picture's, and others replace it.
    std::string name = io::normalized(file.name);
    if (!beside.contains(name)) name = without_extension(name);
    std::string own;
    for (auto [text, end] = beside.equal_range(name); text != end; ++text) {
      add_to(own, io::read_text(text->second));
      io::require_utf8(own, io::escaped(text->second));
    }
    if (!own.empty()) file.caption = own;
  }
}

}  // namespace tapegrad::train
