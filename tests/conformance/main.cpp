// Runs a file of cases, computed by another implementation, through the public API.

#include <fmt/format.h>
#include <getopt.h>

#include <array>
#include <optional>
#include <sstream>

#include "run_case.h"
#include "tapegrad/kernels/dispatch.h"

namespace tapegrad::conformance {
namespace {

constexpr const char* usage =
    R"(usage: conformance FILE.h5 [--ops a,b] [--device cpu|cuda] [--portable]

  --ops       runs only the cases of these ops
  --device    where they run
  --portable  runs the portable kernels instead of the tuned ones
)";

class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

struct Settings {
  std::string file;
  std::vector<std::string> ops;
  Device device = cpu;
  bool portable = false;
  bool help = false;
};

Settings parse(int argc, char** argv) {
  constexpr std::array<option, 5> options = {{{"ops", required_argument, nullptr, 'o'},
                                              {"device", required_argument, nullptr, 'd'},
                                              {"portable", no_argument, nullptr, 'p'},
                                              {"help", no_argument, nullptr, 'h'}}};
  Settings settings;
  for (int key = 0; (key = getopt_long(argc, argv, ":h", options.data(), nullptr)) != -1;) {
    const std::string value = optarg != nullptr ? optarg : "";
    if (key == 'o' && !value.empty()) {
      std::istringstream names(value);
      for (std::string name; std::getline(names, name, ',');) settings.ops.push_back(name);
    } else if (key == 'd' && (value == "cpu" || value == "cuda")) {
      settings.device = value == "cuda" ? cuda : cpu;
    } else if (key == 'p') {
      settings.portable = true;
    } else if (key == 'h') {
      settings.help = true;
    } else {
      throw UsageError(fmt::format("\"{}\" is an unknown option, or a wrong or missing value",
                                   argv[optind - 1]));
    }
  }
  if (settings.help) return settings;
  if (argc - optind != 1) throw UsageError("give one file of cases");
  settings.file = argv[optind];
  return settings;
}

struct Tally {
  int passed = 0;
  int failed = 0;

  void fail(const std::string& name, const char* reason) {
    ++failed;
    fmt::print("FAILED {}: {}\n", name, reason);
    std::fflush(stdout);
  }
};

void run_op(const io::Hdf5Reader& file, const std::string& op, Device device, Tally& tally) {
  const auto cases = file.has(op) ? file.members(op) : std::vector<std::string>();
  if (cases.empty()) tally.fail(op, "the file has no cases of this op");
  for (const std::string& number : cases) {
    const std::string group = fmt::format("{}/{}", op, number);
    try {
      if (!known_ops().contains(op)) throw Failure("unknown op");
      run_case(file, group, known_ops().at(op), device);
      ++tally.passed;
    } catch (const std::exception& error) {
      tally.fail(group, error.what());
    }
  }
}

bool run(const Settings& settings) {
  const io::Hdf5Reader file(settings.file);
  // Without the device, every op would throw, and the cases that expect an error would pass.
  static_cast<void>(Array::empty({1}, float32, settings.device));
  std::optional<kernels::PortableOnly> portable;
  if (settings.portable) portable.emplace();

  Tally tally;
  for (const std::string& op : settings.ops.empty() ? file.members() : settings.ops) {
    run_op(file, op, settings.device, tally);
  }
  if (tally.passed + tally.failed == 0) tally.fail(settings.file, "the file has no cases");
  fmt::print("{} passed, {} failed\n", tally.passed, tally.failed);
  return tally.failed == 0;
}

}  // namespace
}  // namespace tapegrad::conformance

int main(int argc, char** argv) {
  namespace conformance = tapegrad::conformance;
  try {
    const conformance::Settings settings = conformance::parse(argc, argv);
    if (!settings.help) return conformance::run(settings) ? 0 : 1;
    fmt::print("{}", conformance::usage);
    return 0;
  } catch (const conformance::UsageError& error) {
    fmt::print(stderr, "error: {}\n{}", error.what(), conformance::usage);
    return 2;
  } catch (const std::exception& error) {
    fmt::print(stderr, "error: {}\n", error.what());
    return 1;
  }
}
