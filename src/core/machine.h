#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace tapegrad {

// `root` is where /proc and /sys are found.

/// The memory that the system could give this process now, within its cgroup's limit.
int64_t available_memory(const std::string& root = "");

/// The cores' worth of time that this process's cgroups allow, if they set a limit.
std::optional<double> cpu_quota(const std::string& root = "");

/// The bytes in one core's second-level cache, or a usual size if the system does not tell.
int64_t second_level_cache();

}  // namespace tapegrad
