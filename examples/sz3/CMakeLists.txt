# SZ3 as an h5zwasm compressor. Build it with `h5zwasm build`.
cmake_minimum_required(VERSION 3.25)
project(sz3-compressor C CXX)

# These crates serve as archives of the two libraries' sources, which are under BSD licences.
# Nothing of the Rust bindings around them is used.
include(FetchContent)
FetchContent_Declare(
  sz3
  URL https://static.crates.io/crates/sz3-sys/sz3-sys-0.4.1%2BSZ3-3.3.2.crate
  URL_HASH SHA256=fd50b94038a09c9997d65eee85ffa500515da9e203cec260a4a24d874e0c2533
  DOWNLOAD_NAME sz3.tar.gz)
FetchContent_Declare(
  zstd
  URL https://static.crates.io/crates/zstd-sys/zstd-sys-2.2.1%2Bzstd.1.6.0.crate
  URL_HASH SHA256=f2942abde77c8e89708627091e1001f664c8f50e4979ca99d0d30a4ee5f40127
  DOWNLOAD_NAME zstd.tar.gz)
FetchContent_MakeAvailable(sz3 zstd)

set(zstd_lib "${zstd_SOURCE_DIR}/zstd/lib")
file(GLOB zstd_sources "${zstd_lib}/common/*.c" "${zstd_lib}/compress/*.c" "${zstd_lib}/decompress/*.c")
add_library(zstd STATIC ${zstd_sources})
target_include_directories(zstd PUBLIC "${zstd_lib}")

# SZ3 is all headers, of which its own build generates one.
block()
  set(PROJECT_NAME SZ3)
  set(PROJECT_VERSION 3.3.2)
  set(PROJECT_VERSION_MAJOR 3)
  set(PROJECT_VERSION_MINOR 3)
  set(PROJECT_VERSION_PATCH 2)
  set(PROJECT_VERSION_TWEAK 0)
  set(SZ3_DATA_VERSION 3.3.2)
  configure_file("${sz3_SOURCE_DIR}/SZ3/include/SZ3/version.hpp.in" include/SZ3/version.hpp)
endblock()

add_executable(sz3 sz3.cpp)
target_compile_features(sz3 PRIVATE cxx_std_17)
target_include_directories(sz3 SYSTEM PRIVATE "${sz3_SOURCE_DIR}/SZ3/include" "${PROJECT_BINARY_DIR}/include")
target_link_libraries(sz3 PRIVATE zstd)
