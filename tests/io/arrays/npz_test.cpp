#include <gtest/gtest.h>
#include <zip.h>

#include <thread>

#include "core/check.h"
#include "io/arrays/array_file.h"
#include "io/arrays/raw_array.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "support/values.h"
#include "support/warnings.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/autograd/ops.h"

namespace tapegrad::io {
namespace {

using namespace std::string_literals;

class Npz : public testing::TestWithParam<int> {
 protected:
  static std::string npy(const char* type, const char* shape, std::string_view data) {
    const std::string header =
        text("{{'descr': '{}', 'fortran_order': False, 'shape': {}}}", type, shape);
    return "\x93NUMPY\1\0"s + to_bytes(header.size(), 2) + header + std::string(data);
  }

  void write(const std::map<std::string, std::string>& members) const {
    zip_t* zip = zip_open(path.c_str(), ZIP_CREATE, nullptr);
    for (const auto& [name, bytes] : members) {
      const auto index =
          zip_file_add(zip, name.c_str(), zip_source_buffer(zip, bytes.data(), bytes.size(), 0), 0);
      zip_set_file_compression(zip, index, GetParam(), 0);
    }
    ASSERT_EQ(zip_close(zip), 0);
  }

  test::Scratch scratch;
  std::string path = scratch / "a.npz";
  Tensor values = rand({50, 100});
  std::string member = npy("<f4", "(50, 100)", bytes_of("values", values.array()));
};

TEST_P(Npz, IsReadWholeAndByRowsFromManyThreads) {
  write({{"a.npy", member}, {"b.npy", member}});
  EXPECT_VALUES(load(path).at("b"), values);
  const StoredArrays arrays = open_array_file(path).arrays;
  std::vector<std::jthread> threads;
  for (const char* key : {"a", "b", "a"}) {
    threads.emplace_back([&, key] {
      for (int row = 49; row >= 0; --row) {
        EXPECT_VALUES(Tensor(arrays.at(key)->read_rows(row, 1)), values.narrow(0, row, 1));
      }
    });
  }
}

TEST_P(Npz, GivesItsStringsAndSkipsWhatItCannotRead) {
  write({{"x.npy", member},
         {"notes.txt", "hello"},
         {"info.npy", npy("|O", "()", "pickle")},
         {"bytes.npy", npy("|S3", "(2,)", "catox\0"s)},
         {"names.npy", npy("<U2", "(2,)", "\xe9\0\0\0\0\0\0\0\xac\x72\0\0\x00\xf6\1\0"s)}});
  const ArrayFile file = open_array_file(path);
  EXPECT_EQ(file.texts.at("bytes")(), (std::vector<std::string>{"cat", "ox"}));
  EXPECT_EQ(file.texts.at("names")(), (std::vector<std::string>{"é", "犬😀"}));
  const test::Warnings warnings;
  EXPECT_VALUES(load_tensor(path), values);
  EXPECT_EQ(warnings.count(R"("info": holds type '|O' (pickled)"), 1);
}

TEST_P(Npz, DamageIsAnError) {
  write({{"x.npy", member}});
  std::string bytes = read_file(path);
  EXPECT_ERROR(load(scratch.write("cut.npz", bytes.substr(0, 9000))), "cut.npz", "truncated");
  bytes[9000] ^= 1;
  EXPECT_ERROR(load(scratch.write("bad.npz", bytes)), "bad.npz", "damaged");
  EXPECT_ERROR(save(scratch / "new.npz", values), "only read");
}

INSTANTIATE_TEST_SUITE_P(StoredAndCompressed, Npz, testing::Values(ZIP_CM_STORE, ZIP_CM_DEFLATE));

}  // namespace
}  // namespace tapegrad::io
