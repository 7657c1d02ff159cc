#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cmath>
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

Json parse(std::string_view text) { return Json::parse(text, "config.json"); }

TEST(Json, ReadsWhatEditorsAndPythonWrite) {
  EXPECT_EQ(parse("\xEF\xBB\xBF{\r\n  \"a\": [1, 2]\r\n}\r\n"), parse(R"({"a":[1,2]})"));
  const Json config = parse(R"({"low": -Infinity, "word": "\"Infinity", "none": null})");
  EXPECT_EQ(config.get<double>("low"), -INFINITY);
  EXPECT_EQ(config.get<std::string>("word"), "\"Infinity");
  EXPECT_EQ(config.get<std::optional<int>>("none"), std::nullopt);
  EXPECT_EQ(config.get("absent", 7), 7);
  EXPECT_NO_THROW(config.reject_unknown_keys());
}

TEST(Json, ErrorsNameTheKey) {
  const Json config =
      parse(R"({"layer_count": 2, "net": {"widths": [8, "16"]}, "big": 3000000000})");
  EXPECT_ERROR(config["net"].get<std::vector<int>>("widths"), "config.json", "net.widths[1]",
               "an integer", "\"16\"");
  EXPECT_ERROR(config.get<int>("big"), "big", "32 bits");
  EXPECT_ERROR(config.get<int>("layers_count"), "\"layers_count\" is missing", "\"layer_count\"");
  EXPECT_ERROR(config.reject_unknown_keys(), "unknown key \"layer_count\"",
               "mean \"layers_count\"");
  EXPECT_ERROR(parse(R"({"a": 1, "a": 2})"), "\"a\" twice");
  EXPECT_ERROR(parse("{\n\"a\": 1,}"), "config.json", "line 2");
}

TEST(Json, RefusesDeepNestingAndHugeFiles) {
  EXPECT_NO_THROW(parse(std::string(64, '[') + std::string(64, ']')));
  EXPECT_ERROR(parse(std::string(100'000, '[')), "nested more than 64");
  const test::Scratch scratch;
  ASSERT_EQ(truncate(scratch.write("huge.json", "").c_str(), int64_t{1} << 30), 0);
  EXPECT_ERROR(Json::read(scratch / "huge.json"), "limit");
}

TEST(Json, ChangingACopyLeavesTheOriginal) {
  const Json original = Json::object({{"b", 1}, {"a", std::vector{0.5, 2.0}}});
  Json copy = original;
  copy.set("b", "two");
  EXPECT_EQ(original.dump(), R"({"b":1,"a":[0.5,2.0]})");
  EXPECT_EQ(copy.dump(), R"({"b":"two","a":[0.5,2.0]})");
}

}  // namespace
}  // namespace tapegrad::io
