#include "core/machine.h"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <set>
#include <vector>

namespace tapegrad {
namespace {

/// The folders of this process's cgroup for a controller, and of its parents, whose limits bind it
/// too. Version 2 has one tree. Version 1 has several, each under the names of its controllers,
/// together or one by one.
std::vector<std::string> cgroup_folders(const std::string& root, const std::string& controller) {
  std::vector<std::string> folders;
  std::ifstream file(root + "/proc/self/cgroup");
  std::string number;
  std::string controllers;
  std::string path;
  while (std::getline(file, number, ':') && std::getline(file, controllers, ':') &&
         std::getline(file, path)) {
    const bool is_listed =
        ("," + controllers + ",").find("," + controller + ",") != std::string::npos;
    if (!is_listed && !controllers.empty()) continue;
    for (const std::string& tree : std::set{controllers, is_listed ? controller : "unified"}) {
      std::string folder = root;
      folder.append("/sys/fs/cgroup/").append(tree);
      const size_t top = folder.size();
      for (folder += path; folder.size() >= top; folder.resize(folder.rfind('/'))) {
        folders.push_back(folder);
      }
    }
  }
  return folders;
}

/// The number after `key` in a file of lines that each start with a key.
std::optional<int64_t> field(const std::string& path, const std::string& key) {
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(key)) return std::stoll(line.substr(key.size()));
  }
  return std::nullopt;
}

}  // namespace

int64_t available_memory(const std::string& root) {
  const auto kilobytes = field(root + "/proc/meminfo", "MemAvailable:");
  int64_t bytes = kilobytes ? *kilobytes * 1024 : std::numeric_limits<int64_t>::max();
  for (const std::string& folder : cgroup_folders(root, "memory")) {
    int64_t limit = 0;
    if (std::ifstream(folder + "/memory.max") >> limit ||
        std::ifstream(folder + "/memory.limit_in_bytes") >> limit) {
      const std::string statistics = folder + "/memory.stat";
      const int64_t used =
          field(statistics, "anon ").value_or(field(statistics, "total_rss ").value_or(0));
      bytes = std::min(bytes, limit - used);
    }
  }
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY) {
    const int64_t mapped = field("/proc/self/status", "VmSize:").value_or(0) * 1024;
    bytes = std::min(bytes, static_cast<int64_t>(limit.rlim_cur) - mapped);
  }
  return bytes;
}

std::optional<double> cpu_quota(const std::string& root) {
  std::optional<double> cores;
  for (const std::string& folder : cgroup_folders(root, "cpu")) {
    double quota = 0;
    double period = 0;
    const bool found = std::ifstream(folder + "/cpu.max") >> quota >> period ||
                       (std::ifstream(folder + "/cpu.cfs_quota_us") >> quota &&
                        std::ifstream(folder + "/cpu.cfs_period_us") >> period);
    if (found && quota > 0) cores = std::min(cores.value_or(quota / period), quota / period);
  }
  return cores;
}

int64_t second_level_cache() {
  static const int64_t bytes = sysconf(_SC_LEVEL2_CACHE_SIZE);
  return bytes > 0 ? bytes : int64_t{512} * 1024;
}

}  // namespace tapegrad
