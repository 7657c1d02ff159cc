#include "core/machine.h"

#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <filesystem>
#include <fstream>
#include <thread>
#include <vector>

#include "core/parallel.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/core/error.h"
#include "tapegrad/core/threads.h"

namespace tapegrad {
namespace {

TEST(CpuQuota, IsTheLeastAlongTheCgroupPath) {
  const test::Scratch root;
  root.write("proc/self/cgroup", "0::/jobs/a/b\n");
  root.write("sys/fs/cgroup/jobs/a/b/cpu.max", "max 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/jobs/a/cpu.max", "400000 100000\n");
  root.write("sys/fs/cgroup/jobs/cpu.max", "250000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 2.5);
}

TEST(CpuQuota, IsFoundInAContainerThatSeesOnlyItsOwnCgroup) {
  const test::Scratch root;
  root.write("proc/self/cgroup", "0::/docker/abc\n");
  root.write("sys/fs/cgroup/cpu.max", "50000 100000\n");
  EXPECT_EQ(cpu_quota(root.path()), 0.5);
}

TEST(CpuQuota, IsReadFromVersionOneOfCgroups) {
  const test::Scratch root;
  root.write("proc/self/cgroup", "5:memory:/job\n4:cpu,cpuacct:/job\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "-1\n");
  EXPECT_EQ(cpu_quota(root.path()), std::nullopt);
  root.write("sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us", "300000\n");
  EXPECT_EQ(cpu_quota(root.path()), 3);
}

TEST(CpuQuota, IsFoundUnderTheControllersOwnName) {
  const test::Scratch root;
  root.write("proc/self/cgroup", "4:cpuacct,cpu:/docker/abc\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_period_us", "100000\n");
  root.write("sys/fs/cgroup/cpu/cpu.cfs_quota_us", "150000\n");
  EXPECT_EQ(cpu_quota(root.path()), 1.5);
}

TEST(AvailableMemory, IsWhatEitherVersionOfCgroupsLeavesWithItsChildrenCounted) {
  const test::Scratch root;
  root.write("proc/meminfo", "MemAvailable: 100 kB\n");
  root.write("proc/self/cgroup", "5:memory:/job/step\n0::/job\n");
  EXPECT_EQ(available_memory(root.path()), 102400);
  root.write("sys/fs/cgroup/memory/job/memory.limit_in_bytes", "9000\n");
  root.write("sys/fs/cgroup/memory/job/memory.stat", "rss 0\ntotal_rss 1000\n");
  EXPECT_EQ(available_memory(root.path()), 8000);
  root.write("sys/fs/cgroup/job/memory.max", "5000\n");
  root.write("sys/fs/cgroup/job/memory.stat", "anon 2000\n");
  EXPECT_EQ(available_memory(root.path()), 3000);
}

TEST(CpuQuota, IsAbsentWithoutCgroups) {
  EXPECT_EQ(cpu_quota(test::Scratch().path()), std::nullopt);
}

class Threads : public testing::Test {
 public:
  Threads() { set_num_threads(3); }
  ~Threads() override { set_num_threads(0); }

 protected:
  static constexpr int64_t costly = 1 << 20;
};

TEST_F(Threads, AreCountedForEachCallingThread) {
  set_num_threads(available_cores() + 1);
  std::jthread([] { EXPECT_EQ(num_threads(), available_cores()); }).join();
  EXPECT_EQ(num_threads(), available_cores() + 1);
  EXPECT_ERROR(set_num_threads(-1), "set_num_threads", "-1");
}

TEST_F(Threads, VisitEachItemOnce) {
  for (const int count : {0, 1, 2, 100}) {
    std::vector<int> visits(count);
    std::atomic<int> parts = 0;
    parallel_for(count, costly, [&](int64_t begin, int64_t end) {
      ++parts;
      for (int64_t i = begin; i < end; ++i) ++visits[i];
    });
    EXPECT_EQ(visits, std::vector<int>(count, 1));
    EXPECT_EQ(parts, std::min(count, 3 * 16));
  }
}

TEST_F(Threads, TakeOverTheTasksOfOneThatIsHeldUp) {
  constexpr int count = 30;
  std::vector<int64_t> takers(count, -1);
  std::atomic<int> done = 0;
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  for_tasks(count, 3, [&](int64_t task, int64_t thread) {
    while (task == 0 && done < count - 1 && std::chrono::steady_clock::now() < deadline) {
      std::this_thread::yield();
    }
    takers[task] = thread;
    ++done;
  });
  EXPECT_EQ(done, count);
  for (int task = 1; task < count / 3; ++task) EXPECT_GT(takers[task], 0);
}

TEST_F(Threads, UseNoProcessorWhileThereIsNoWork) {
  parallel_for(3, costly, [](int64_t, int64_t) {});
  const auto all_sleep = [] {
    return std::ranges::all_of(
        std::filesystem::directory_iterator("/proc/self/task"), [](const auto& task) {
          std::string status;
          std::getline(std::ifstream(task.path() / "stat"), status);
          return std::stoi(status) == gettid() || status.find(") S ") != std::string::npos;
        });
  };
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::seconds(60);
  while (!all_sleep() && std::chrono::steady_clock::now() < deadline) std::this_thread::yield();
  EXPECT_TRUE(all_sleep());
}

TEST_F(Threads, AreNotWaitedForWhenTheyNeverCome) {
  parallel_for(3, costly, [](int64_t, int64_t) {});
  // A forked process has none of its parent's other threads.
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    int64_t done = 0;
    parallel_for(3, costly, [&](int64_t begin, int64_t end) { done += end - begin; });
    _exit(static_cast<int>(done));
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  EXPECT_EQ(WEXITSTATUS(status), 3);
}

TEST_F(Threads, AreNotWokenForSmallOrNestedWork) {
  EXPECT_EQ(worthwhile_threads(100, 1), 1);
  parallel_for(3, costly, [](int64_t, int64_t) { EXPECT_EQ(worthwhile_threads(100, costly), 1); });
}

TEST_F(Threads, PassAnErrorToTheCaller) {
  const auto body = [](int64_t begin, int64_t) {
    if (begin == 2) throw Error("from a worker");
  };
  EXPECT_ERROR(parallel_for(3, costly, body), "from a worker");
}

TEST_F(Threads, FlushSubnormalsAndRestoreTheCallersMode) {
  const auto tiny = [] {
    const volatile float least_normal = 0x1p-126F;
    return least_normal / 4;
  };
  std::vector<float> results(3, 1);
  parallel_for(3, costly, [&](int64_t begin, int64_t) { results[begin] = tiny(); });
  EXPECT_EQ(results, std::vector<float>(3, 0));
  EXPECT_GT(tiny(), 0);
}

TEST(Warnings, GoToTheHandler) {
  std::string heard;
  const WarningHandler before = set_warning_handler([&](std::string_view text) { heard = text; });
  warn("careful");
  set_warning_handler(before);
  EXPECT_EQ(heard, "careful");
}

}  // namespace
}  // namespace tapegrad
