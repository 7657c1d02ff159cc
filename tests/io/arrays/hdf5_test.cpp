#include "io/arrays/hdf5.h"

#include <gtest/gtest.h>
#include <lzf.h>

#include <array>
#include <numeric>

#include "io/arrays/hdf5_library.h"
#include "io/file.h"
#include "support/errors.h"
#include "support/scratch.h"
#include "tapegrad/core/error.h"

namespace tapegrad::io {
namespace {

using hdf5::Handle;

Array counting(const Shape& shape) {
  Array array = Array::empty(shape);
  std::iota(array.data<float>(), array.data<float>() + array.numel(), 1.0F);
  return array;
}

class Hdf5 : public testing::Test {
 protected:
  /// A file whose data set "x" is made with options that the writer never uses.
  Hdf5Reader foreign(hsize_t length,
                     const std::function<void(hid_t options, hid_t space)>& set) const {
    {
      const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
      const Handle space(H5Screate_simple(1, &length, nullptr));
      const Handle options(H5Pcreate(H5P_DATASET_CREATE));
      set(options, space);
      const Handle data(
          H5Dcreate2(file, "x", H5T_NATIVE_FLOAT, space, H5P_DEFAULT, options, H5P_DEFAULT));
      EXPECT_GE(data, 0);
    }
    return Hdf5Reader(path);
  }

  std::string other_file() const {
    Hdf5Writer other(scratch / "other.h5");
    other.write("x", counting({4}));
    other.commit();
    return scratch / "other.h5";
  }

  test::Scratch scratch;
  std::string path = scratch / "a.h5";
};

TEST_F(Hdf5, KeepsGroupsAttributesStringsAndRows) {
  Hdf5Writer writer(path);
  writer.write("/model/rows", counting({301, 500}));
  writer.write_all("ema", {});
  writer.write_strings("names", {"orc", "", "élf"});
  writer.set_integer_attribute("/", "step", -7);
  writer.set_number_attribute("model/rows", "atol", 0.25);
  writer.commit();

  const Hdf5Reader file(path);
  EXPECT_EQ(file.members(), (std::vector<std::string>{"ema", "model", "names"}));
  EXPECT_EQ(file.read_strings("names"), (std::vector<std::string>{"orc", "", "élf"}));
  EXPECT_EQ(file.integer_attribute("/", "step"), -7);
  EXPECT_EQ(file.number_attribute("model/rows", "atol"), 0.25);
  EXPECT_EQ(file.open("model/rows")->read_rows(299, 2).data<float>()[999], 150500);
  EXPECT_FALSE(file.has("no/such/thing"));
  EXPECT_ERROR(file.read("model/bias"), "a.h5", "model/bias");
  EXPECT_ERROR(file.read("names"), "numbers");
  EXPECT_ERROR(file.integer_attribute("model/rows", "atol"), "atol", "integer");
  EXPECT_ERROR(file.text_attribute("/", "task"), "task", "missing");
}

TEST_F(Hdf5, DamageIsNeverLoaded) {
  Hdf5Writer writer(path);
  writer.write_all("model", {{"scalar", counting({})}, {"weight", counting({4, 5})}});
  writer.set_text_attribute("/", "task", "image");
  writer.commit();
  const auto everything = [](const std::string& from) {
    const Hdf5Reader file(from);
    std::string all = file.text_attribute("/", "task");
    for (const auto& [name, array] : file.read_all())
      all.append(name).append(bytes_of(name, array));
    return all;
  };
  const std::string wanted = everything(path);
  const std::string bytes = read_file(path);
  int refused = 0;
  for (size_t at = 0; at < bytes.size(); at += 3) {
    std::string damaged = bytes;
    damaged[at] = static_cast<char>(~damaged[at]);
    try {
      EXPECT_EQ(everything(scratch.write("damaged.h5", damaged)), wanted) << "byte " << at;
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
  EXPECT_EXIT(std::exit(0), testing::ExitedWithCode(0), "^$");
}

TEST_F(Hdf5, UnpacksLzf) {
  const hsize_t length = 1000;
  std::vector<float> values(length, 7);
  values.back() = 9;
  std::string packed(4000, '\0');
  packed.resize(lzf_compress(values.data(), 4000, packed.data(), packed.size()));
  const auto stored = [&](const std::string& chunk, size_t parameter_count) {
    {
      // Only an unknown filter can be named without a way to pack with it.
      const hdf5::Access quietly;
      H5Zunregister(32000);
    }
    foreign(length, [&](hid_t options, hid_t) {
      const std::array<unsigned, 3> as_h5py = {4, 0x0105, 4000};
      H5Pset_chunk(options, 1, &length);
      H5Pset_filter(options, 32000, H5Z_FLAG_OPTIONAL, parameter_count, as_h5py.data());
    });
    {
      const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
      const hsize_t start = 0;
      EXPECT_GE(H5Dwrite_chunk(Handle(H5Dopen2(file, "x", H5P_DEFAULT)), H5P_DEFAULT, 0, &start,
                               chunk.size(), chunk.data()),
                0);
    }
    const Array array = Hdf5Reader(path).read("x");
    return std::vector(array.data<float>(), array.data<float>() + length);
  };
  EXPECT_EQ(stored(packed, 3), values);
  EXPECT_EQ(stored(packed, 0), values);
  EXPECT_ERROR(stored(packed.substr(0, packed.size() / 2), 3), "a.h5", "damaged");
}

TEST_F(Hdf5, WhatCannotBeReadDoesNotHideTheRest) {
  const std::string other = other_file();
  foreign(4, [&](hid_t options, hid_t) { H5Pset_external(options, other.c_str(), 0, 16); });
  {
    const Handle file(H5Fopen(path.c_str(), H5F_ACC_RDWR, H5P_DEFAULT));
    H5Lcreate_external(other.c_str(), "x", file, "outside", H5P_DEFAULT, H5P_DEFAULT);
    H5Lcreate_soft("/no/such/thing", file, "dangling", H5P_DEFAULT, H5P_DEFAULT);
    const Handle record(H5Tcreate(H5T_COMPOUND, 4));
    H5Tinsert(record, "field", 0, H5T_NATIVE_FLOAT);
    for (const auto& [name, type] : {std::pair<const char*, hid_t>{"record", record},
                                     {"reference", H5T_STD_REF_OBJ},
                                     {"wanted", H5T_NATIVE_FLOAT}}) {
      const Handle data(H5Dcreate2(file, name, type, Handle(H5Screate(H5S_SCALAR)), H5P_DEFAULT,
                                   H5P_DEFAULT, H5P_DEFAULT));
    }
  }
  const ArrayFile file = Hdf5Reader(path).contents();
  EXPECT_EQ(file.arrays.size(), 1);
  EXPECT_EQ(*file.arrays.at("wanted")->read().data<float>(), 0);
  EXPECT_EQ(file.unreadable.size(), 3);
  EXPECT_EQ(file.unreadable.at("x").shape, Shape{4});
  EXPECT_ERROR(throw Error(file.unreadable.at("outside").reason), "outside", "external link");
}

TEST_F(Hdf5, RefusesExternalLinks) {
  const std::string other = other_file();
  {
    const Handle file(H5Fcreate(path.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, H5P_DEFAULT));
    ASSERT_GE(H5Lcreate_external(other.c_str(), "/", file, "outside", H5P_DEFAULT, H5P_DEFAULT), 0);
    ASSERT_GE(H5Lcreate_soft("/outside/x", file, "alias", H5P_DEFAULT, H5P_DEFAULT), 0);
  }
  const Hdf5Reader file(path);
  EXPECT_ERROR(file.read("outside/x"), "external link");
  EXPECT_ERROR(file.read("alias"), "external link");
  EXPECT_ERROR(file.members("outside"), "external link");
  EXPECT_ERROR(file.read_all(), "external link");
}

TEST_F(Hdf5, RefusesDataThatLiesElsewhereOrNowhere) {
  const std::string other = other_file();
  const auto external = [&](hid_t options, hid_t) {
    H5Pset_external(options, other.c_str(), 0, 16);
  };
  EXPECT_ERROR(foreign(4, external).read("x"), "external storage");
  const auto linked = [&](hid_t options, hid_t space) {
    H5Pset_virtual(options, space, other.c_str(), "x", space);
  };
  EXPECT_ERROR(foreign(4, linked).read("x"), "virtual");
  const auto plug_in = [](hid_t options, hid_t) {
    const hsize_t chunk = 4;
    H5Pset_chunk(options, 1, &chunk);
    H5Pset_filter(options, 32001, H5Z_FLAG_OPTIONAL, 0, nullptr);
  };
  EXPECT_ERROR(foreign(4, plug_in).read("x"), "filter 32001");
  EXPECT_ERROR(foreign(hsize_t{1} << 40U, [](hid_t, hid_t) {}).read("x"), "cannot hold");
}

}  // namespace
}  // namespace tapegrad::io
