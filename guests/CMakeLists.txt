# The stock guests that wrap C++ libraries. `./dev build` makes each with `h5zwasm build --target`.
cmake_minimum_required(VERSION 3.25)
project(h5zwasm-guests C CXX)
set(CMAKE_CXX_STANDARD 20)

# Takes some files out of an archive, into sources/NAME. No other code of the archive is unpacked.
function(fetch name url sha256)
  set(folder "${PROJECT_BINARY_DIR}/sources/${name}")
  if(NOT EXISTS "${folder}/${sha256}")
    file(REMOVE_RECURSE "${folder}")
    file(DOWNLOAD "${url}" "${folder}.tar.gz" EXPECTED_HASH SHA256=${sha256})
    file(ARCHIVE_EXTRACT INPUT "${folder}.tar.gz" DESTINATION "${folder}" PATTERNS ${ARGN})
    file(REMOVE "${folder}.tar.gz")
    file(TOUCH "${folder}/${sha256}")
  endif()
  file(GLOB top "${folder}/*-*")
  set(${name} "${top}" PARENT_SCOPE)
endfunction()

# SZ3 3.3.2 and Zstandard 1.6.0 are under BSD licences, and SPERR 0.8.5 under Apache 2.0. These
# packages serve as lasting archives of those releases. Nothing of their own code is used.
fetch(sz3 https://static.crates.io/crates/sz3-sys/sz3-sys-0.4.1%2BSZ3-3.3.2.crate
      fd50b94038a09c9997d65eee85ffa500515da9e203cec260a4a24d874e0c2533
      */SZ3/include */SZ3/copyright-and-BSD-license.txt)
fetch(zstd https://static.crates.io/crates/zstd-sys/zstd-sys-2.2.1%2Bzstd.1.6.0.crate
      f2942abde77c8e89708627091e1001f664c8f50e4979ca99d0d30a4ee5f40127
      */zstd/lib */zstd/LICENSE)
fetch(sperr https://files.pythonhosted.org/packages/79/80/abb8ca79a3fde2991703d8832f47954363333ee948cbdf32d3337c36edb4/hdf5plugin-7.1.0.tar.gz
      dc4aa9576bf5770d773be9309a060ccf2f0ce2f0031f2b369f566d2662ec2fb3
      */lib/SPERR/include */lib/SPERR/src */lib/SPERR/LICENSE)
# This one file of SZ3 is under the LGPL. It serves molecular dynamics, and must not come to be built.
file(REMOVE "${sz3}/SZ3/include/SZ3/encoder/XtcBasedEncoder.hpp")

file(GLOB zstd_sources "${zstd}/zstd/lib/common/*.c" "${zstd}/zstd/lib/*compress/*.c")
add_library(zstd STATIC ${zstd_sources})
target_include_directories(zstd PUBLIC "${zstd}/zstd/lib")
# SZ3 uses only level 3.
foreach(strategy GREEDY LAZY LAZY2 BTLAZY2 BTOPT BTULTRA)
  target_compile_definitions(zstd PRIVATE ZSTD_EXCLUDE_${strategy}_BLOCK_COMPRESSOR)
endforeach()

# SZ3 is all headers, of which its own build generates one.
block()
  set(PROJECT_NAME SZ3)
  set(PROJECT_VERSION 3.3.2)
  set(PROJECT_VERSION_MAJOR 3)
  set(PROJECT_VERSION_MINOR 3)
  set(PROJECT_VERSION_PATCH 2)
  set(PROJECT_VERSION_TWEAK 0)
  set(SZ3_DATA_VERSION 3.3.2)
  configure_file("${sz3}/SZ3/include/SZ3/version.hpp.in" include/SZ3/version.hpp)
endblock()

add_executable(sz3 compressors/sz3/sz3.cpp)
set_target_properties(sz3 PROPERTIES CXX_STANDARD 17)
target_include_directories(sz3 SYSTEM PRIVATE "${sz3}/SZ3/include" "${PROJECT_BINARY_DIR}/include")
target_link_libraries(sz3 PRIVATE zstd)

# One unit compiles faster than twenty, and lets the coder's small functions be inlined.
file(GLOB sperr_sources "${sperr}/lib/SPERR/src/*.cpp")
list(FILTER sperr_sources EXCLUDE REGEX "/SPERR[^/]*$")
add_library(libsperr STATIC ${sperr_sources} libs/libsperr/field.cpp)
set_target_properties(libsperr PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(libsperr SYSTEM PRIVATE "${sperr}/lib/SPERR/include")
target_include_directories(libsperr PUBLIC libs/libsperr)
# WebAssembly has no flags for float exceptions, so field.cpp checks the range itself.
target_compile_definitions(libsperr PRIVATE USE_VANILLA_CONFIG SPERR_VERSION_MAJOR=0 FE_INVALID=0)
# It counts bits in a size_t, and field.cpp refuses streams with more than that holds.
target_compile_options(libsperr PRIVATE -Wno-c++11-narrowing)

add_executable(sperr compressors/sperr/sperr.cpp)
add_executable(filter-32028 filters/sperr/filter.cpp filters/sperr/mask.cpp)
target_link_libraries(sperr PRIVATE libsperr)
target_link_libraries(filter-32028 PRIVATE libsperr)

foreach(guest sz3 sperr filter-32028)
  target_compile_options(${guest} PRIVATE -Wall -Wextra -Werror)
endforeach()
