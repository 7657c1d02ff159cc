#include "tapegrad/io/json.h"

#include <gtest/gtest.h>
#include <unistd.h>

#include <cmath>

#include "support/errors.h"
#include "support/scratch.h"

namespace tapegrad::io {
namespace {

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
