#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <csignal>

#include "io/arrays/hdf5.h"
#include "io/audio/audio.h"
#include "io/file.h"
#include "io/folder.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/io/json.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::io {
namespace {

/// While it lives, writing past `bytes` fails as on a full disk.
class FullDisk {
 public:
  explicit FullDisk(rlim_t bytes) : handler_(std::signal(SIGXFSZ, SIG_IGN)) {
    getrlimit(RLIMIT_FSIZE, &before_);
    const rlimit limit{.rlim_cur = bytes, .rlim_max = before_.rlim_max};
    setrlimit(RLIMIT_FSIZE, &limit);
  }
  FullDisk(const FullDisk&) = delete;
  FullDisk& operator=(const FullDisk&) = delete;
  ~FullDisk() {
    setrlimit(RLIMIT_FSIZE, &before_);
    std::signal(SIGXFSZ, handler_);
  }

 private:
  rlimit before_{};
  void (*handler_)(int);
};

void die_while_writing(const std::string& path, std::string_view bytes) {
  AtomicFile file(path);
  file.write(bytes);
  raise(SIGKILL);
}

TEST(AtomicFileDeathTest, AKillKeepsTheOldFile) {
  const test::Scratch scratch;
  const std::string path = scratch.write("file", "old");
  for (const char* written : {"", "ne", "newer"}) {
    EXPECT_EXIT(die_while_writing(path, written), testing::KilledBySignal(SIGKILL), "");
    EXPECT_EQ(read_file(path), "old");
  }
  EXPECT_TRUE(exists(scratch / ".file.partial"));
  write_file(path, "new");
  EXPECT_EQ(read_file(path), "new");
  EXPECT_FALSE(exists(scratch / ".file.partial"));
}

TEST(AtomicFile, AFullDiskIsAnErrorThatKeepsTheOldFile) {
  const test::Scratch scratch;
  const Array large = kernels::zeros({1, 5000});
  for (const std::string name : {"a.h5", "a.wav", "a.flac"}) {
    const std::string path = scratch.write(name, "old");
    EXPECT_ERROR(
        {
          const FullDisk full(50);
          if (name != "a.h5") write_audio(path, large, 8000);
          Hdf5Writer file(path);
          file.write("x", large);
          file.commit();
        },
        name, "cannot be written");
    EXPECT_EQ(read_file(path), "old");
    EXPECT_FALSE(exists(scratch / ("." + name + ".partial")));
  }
}

TEST(AtomicFile, WritesThroughLinksAndOnlyToFiles) {
  const test::Scratch scratch;
  const std::string real = scratch.write("real", "old");
  ASSERT_EQ(symlink("real", (scratch / "link").c_str()), 0);
  write_file(scratch / "link", "new");
  EXPECT_EQ(read_file(real), "new");

  ASSERT_EQ(mkfifo((scratch / "pipe").c_str(), 0600), 0);
  EXPECT_ERROR(write_file(scratch / "pipe", "x"), "pipe");
  EXPECT_ERROR(read_file(scratch / "pipe"), "expected a file");
  EXPECT_ERROR(write_file(scratch.path(), "x"), "a folder");
  EXPECT_ERROR(write_file(scratch.path() + "/missing/file", "x"), "folder does not exist");
}

TEST(Names, AreEscapedUnlessTheyArePrintableText) {
  EXPECT_EQ(escaped("crème 猫.png"), "crème 猫.png");
  EXPECT_EQ(escaped("a\x1b[2J\n\xff\xc2\x9b"), R"(a\x1b[2J\x0a\xff\xc2\x9b)");
  EXPECT_EQ(Json("a\"\n\xff").dump(), "\"a\\\"\\n\xEF\xBF\xBD\"");
}

TEST(Extension, IsTheLastOfTheFilesNameInLowerCase) {
  EXPECT_EQ(extension("a.b/Photo.1.JPG"), ".jpg");
  EXPECT_EQ(extension("a.b/photo"), "");
}

}  // namespace
}  // namespace tapegrad::io
