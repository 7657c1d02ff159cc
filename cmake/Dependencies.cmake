# Everything comes from the system; scripts/setup installs it on Debian.

find_package(dlpack REQUIRED)
find_package(Eigen3 REQUIRED NO_MODULE)
find_package(fmt REQUIRED)
find_package(HDF5 REQUIRED COMPONENTS C)
find_package(hwy REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(PkgConfig REQUIRED)
pkg_check_modules(MEDIA REQUIRED IMPORTED_TARGET lcms2 libexif libgif libjpeg liblzf libpng
                  libutf8proc libwebp libwebpdemux libzip sndfile soxr zlib)
# Only its headers. Its library would bind to a plug-in's templates, and keep that from being unloaded.
pkg_check_modules(TOML REQUIRED tomlplusplus>=3.3)

set(TAPEGRAD_DEPENDENCIES
    dlpack::dlpack Eigen3::Eigen fmt::fmt HDF5::HDF5 hwy::hwy nlohmann_json::nlohmann_json
    OpenMP::OpenMP_CXX PkgConfig::MEDIA ${CMAKE_DL_LIBS})
