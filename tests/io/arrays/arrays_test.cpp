#include <gtest/gtest.h>
#include <zlib.h>

#include <algorithm>

#include "core/check.h"
#include "io/arrays/idx.h"
#include "io/arrays/npy.h"
#include "io/arrays/raw_array.h"
#include "io/arrays/safetensors.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/autograd/files.h"
#include "tapegrad/core/random.h"
#include "tapegrad/kernels/copy.h"

namespace tapegrad::io {
namespace {

using namespace std::string_literals;
using Integers = std::vector<int64_t>;

Integers integers(const Array& array) {
  const Array wide = kernels::to(array, int64);
  return {wide.data<int64_t>(), wide.data<int64_t>() + wide.numel()};
}

std::string contents(const Tensor& tensor) {
  return to_string(tensor.dtype()) + to_string(tensor.shape()) +
         std::string(bytes_of("test", kernels::contiguous(tensor.array())));
}

/// Any dtype, rank, bits (NaN too) and memory order. Some are scalars, and some empty.
Tensor random_tensor(Random& random, bool with_bfloat16) {
  const auto below = [&](int64_t limit) { return random.next().below(limit, 0); };
  auto dtype = static_cast<Dtype>(below(6));
  if (dtype == bfloat16 && !with_bfloat16) dtype = float16;
  Shape shape;
  for (int64_t left = below(5); left > 0; --left) shape.push_back(below(6));
  const Array array = Array::empty(shape, dtype);
  std::generate_n(array.bytes(), array.numel() * size_of(dtype),
                  [&] { return std::byte(below(256)); });
  return Tensor(array.dim() >= 2 && below(2) == 0 ? array.transpose(0, -1) : array);
}

class ArrayFiles : public testing::Test {
 protected:
  auto npy(const std::string& header, const std::string& data = "") const {
    return open_npy(
        scratch.write("a.npy", "\x93NUMPY\1\0"s + to_bytes(header.size(), 2) + header + data));
  }
  auto safetensors(const std::string& header, const std::string& data = "") const {
    return open_safetensors(
        scratch.write("a.safetensors", to_bytes(header.size(), 8) + header + data));
  }
  std::string gzipped(const std::string& bytes) const {
    gzFile file = gzopen((scratch / "a.gz").c_str(), "wb");
    gzwrite(file, bytes.data(), bytes.size());
    gzclose(file);
    return read_file(scratch / "a.gz");
  }
  auto idx(const std::string& bytes) const { return open_idx(scratch.write("idx", bytes)); }

  test::Scratch scratch;
};

TEST_F(ArrayFiles, WhatIsSavedLoadsBitForBit) {
  for (uint64_t seed = 0; seed < 20; ++seed) {
    SCOPED_TRACE(seed);
    Random random(seed);
    std::map<std::string, Tensor> tensors;
    for (const char* name : {"conv.weight", "a/b/c", "é \"quoted\"\n", "0"}) {
      if (random.next().below(4, 0) > 0) tensors[name] = random_tensor(random, true);
    }
    const Metadata metadata = {
        {"empty", ""}, {"long", std::string(seed * 5000, 'x')}, {"é", "\"\n"}};
    for (const char* name : {"a.h5", "a.safetensors"}) {
      save(scratch / name, tensors, {.metadata = metadata});
      const auto loaded = load(scratch / name);
      ASSERT_EQ(loaded.size(), tensors.size());
      for (const auto& [key, tensor] : tensors)
        EXPECT_EQ(contents(loaded.at(key)), contents(tensor));
      EXPECT_EQ(load_metadata(scratch / name), metadata);
    }
    const Tensor one = random_tensor(random, false);
    save(scratch / "a.npy", one);
    EXPECT_EQ(contents(load_tensor(scratch / "a.npy")), contents(one));
  }
}

TEST_F(ArrayFiles, SavingRefusesWhatWouldNotComeBack) {
  const Tensor x(kernels::zeros({2}));
  EXPECT_ERROR(save(scratch / "a.pt", x), "a.pt", ".safetensors");
  EXPECT_ERROR(save(scratch / "a.h5", Tensor()), "undefined");
  EXPECT_ERROR(save(scratch / "a.h5", {{"a", x}, {"a/b", x}}), "a/b");
  EXPECT_ERROR(save(scratch / "a.h5", {{"/a", x}}), "empty");
  EXPECT_ERROR(save(scratch / "a.safetensors", {{"\xff", x}}), "UTF-8");
  EXPECT_ERROR(save(scratch / "a.npy", {{"a", x}, {"b", x}}), "one tensor", "2");
  EXPECT_ERROR(save(scratch / "a.npy", Tensor(kernels::zeros({2}, bfloat16))), "bfloat16");
}

TEST_F(ArrayFiles, EveryTruncationIsAnError) {
  for (const std::string ending : {".npy", ".safetensors", ".h5"}) {
    save(scratch / ("whole" + ending), Tensor(kernels::zeros({2, 3})));
    const std::string bytes = read_file(scratch / ("whole" + ending));
    for (size_t size = 0; size < bytes.size(); size += 1 + (bytes.size() / 100)) {
      EXPECT_ERROR(load(scratch.write("cut" + ending, bytes.substr(0, size))), "cut");
    }
  }
}

TEST_F(ArrayFiles, NpyTakesEitherByteAndAxisOrder) {
  const auto fortran = npy("{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2), }",
                           "\0\6\2\10\4\12\1\7\3\11\5\13"s);
  EXPECT_EQ(integers(fortran->read()), (Integers{0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}));
  EXPECT_EQ(integers(fortran->read_rows(1, 1)), (Integers{6, 7, 8, 9, 10, 11}));
  EXPECT_ERROR(fortran->read_rows(1, 2), "no 2 rows");
  EXPECT_EQ(integers(npy("{'descr':'>i2','shape':(2L,)}", "\xff\xfe\1\0"s)->read()),
            (Integers{-2, 256}));
  EXPECT_EQ(integers(npy("{'descr':'<u2','shape':(1,)}", "\xff\xff")->read()), Integers{65535});
  EXPECT_EQ(integers(npy("{'descr':'>f4','shape':()}", "\x40\x40\0\0"s)->read()), Integers{3});
}

TEST_F(ArrayFiles, NpyRefusesWhatItCannotHold) {
  EXPECT_ERROR(npy("{'descr':'|O','shape':(1,)}"), "'|O'");
  EXPECT_ERROR(npy("{'descr':[('a','<f4')],'shape':(1,)}"), "records");
  EXPECT_ERROR(npy("{'descr':'<f4','shape':(-1,)}"), "a size");
  EXPECT_ERROR(npy("{'descr':'<f4','shape':(4294967296,4294967296)}"), "a.npy", "too many");
  EXPECT_ERROR(npy("{'descr':'<f4','shape':(100000,100000,100)}"), "truncated");
  EXPECT_ERROR(npy("{'descr':'<u8','shape':(1,)}", std::string(8, '\xff'))->read(), "int64");
}

TEST_F(ArrayFiles, SafetensorsOffsetsMustCoverTheData) {
  const auto two = [](int begin, int end) {
    return text(R"({{"a":{{"dtype":"I8","shape":[2],"data_offsets":[0,2]}},
                     "b":{{"dtype":"BF16","shape":[1],"data_offsets":[{},{}]}}}})",
                begin, end);
  };
  const Arrays arrays = read_all("test", safetensors(two(2, 4), "\xff\1\x40\x40").arrays);
  EXPECT_EQ(integers(arrays.at("a")), (Integers{-1, 1}));
  EXPECT_EQ(integers(arrays.at("b")), Integers{3});
  EXPECT_ERROR(safetensors(two(1, 3), "abc"), "overlap");
  EXPECT_ERROR(safetensors(two(3, 5), "abcde"), "gap");
  EXPECT_ERROR(safetensors(two(2, 4), "abcde"), "gap");
  EXPECT_ERROR(safetensors(two(2, 5), "abcde"), "b.data_offsets", "2 bytes apart");
  EXPECT_ERROR(open_safetensors(scratch.write("long", to_bytes(~0ULL, 8) + "{}")), "limit");
}

TEST_F(ArrayFiles, IdxIsTheSameGzippedOrNot) {
  const std::string plain = "\0\0\x08\2\0\0\0\2\0\0\0\2\1\2\3\4"s;
  for (const std::string& bytes : {plain, gzipped(plain)}) {
    EXPECT_EQ(idx(bytes)->shape(), (Shape{2, 2}));
    EXPECT_EQ(integers(idx(bytes)->read_rows(1, 1)), (Integers{3, 4}));
    EXPECT_ERROR(idx(bytes.substr(0, bytes.size() - 1)), "truncated");
  }
  std::string wrong_checksum = gzipped(plain);
  ++wrong_checksum[wrong_checksum.size() - 6];
  EXPECT_ERROR(idx(wrong_checksum), "damaged");
  EXPECT_ERROR(idx(gzipped("\0\0\x08\1\xff\xff\xff\xff"s)), "cannot hold");
}

}  // namespace
}  // namespace tapegrad::io
