#include "cli/program.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <cstdlib>
#include <fstream>
#include <iterator>
#include <thread>
#include <utility>

#include "io/file.h"

namespace tapegrad::test {

Arguments operator+(Arguments a, const Arguments& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

testing::AssertionResult Outcome::is(int expected,
                                     std::initializer_list<std::string_view> phrases) const {
  if (status != expected) return testing::AssertionFailure() << "status " << status << ":\n" << err;
  for (const std::string_view phrase : phrases) {
    if (err.find(phrase) == std::string::npos) {
      return testing::AssertionFailure() << "no \"" << phrase << "\" in:\n" << err;
    }
  }
  return testing::AssertionSuccess();
}

Program::Program(const Arguments& arguments, int64_t file_size_limit, const Arguments& launcher) {
  Arguments all = launcher + Arguments{TAPEGRAD_PROGRAM} + arguments;
  std::vector<char*> argv;
  for (std::string& argument : all) argv.push_back(argument.data());
  argv.push_back(nullptr);
  const std::string out = streams_.write("out", "");
  const std::string err = streams_.write("err", "");
  pid_ = fork();
  if (pid_ != 0) return;

  dup2(open(out.c_str(), O_WRONLY), STDOUT_FILENO);
  dup2(open(err.c_str(), O_WRONLY), STDERR_FILENO);
  if (file_size_limit >= 0) {
    const rlimit limit = {static_cast<rlim_t>(file_size_limit),
                          static_cast<rlim_t>(file_size_limit)};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  // The tests may themselves run under nohup.
  std::signal(SIGHUP, SIG_DFL);
  setenv("OMP_NUM_THREADS", "1", 1);
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  execv(argv[0], argv.data());
  _exit(127);
}

Program::~Program() {
  if (pid_ <= 0) return;
  send(SIGKILL);
  wait();
}

void Program::send(int signal) const {
  if (pid_ > 0) kill(pid_, signal);
}

Outcome Program::wait() {
  int status = 0;
  if (pid_ <= 0 || waitpid(std::exchange(pid_, 0), &status, 0) < 0) return {.status = 127};
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
          io::read_file(streams_ / "out"), io::read_file(streams_ / "err")};
}

Outcome run(const Arguments& arguments) { return Program(arguments).wait(); }

void wait_for_lines(const std::string& run, int64_t count) {
  for (int tries = 0; tries < 60'000; ++tries) {
    // A run that resumes cuts the file back, which io::read_file would take for damage.
    std::ifstream file(run + "/metrics.jsonl");
    if (std::count(std::istreambuf_iterator(file), {}, '\n') >= count) return;
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  FAIL() << "the run has not reached line " << count;
}

}  // namespace tapegrad::test
