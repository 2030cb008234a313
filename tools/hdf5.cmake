# The settings for the command's own HDF5.

# It is compiled against the same old glibc that link.rs links.
if("$ENV{TARGET}" MATCHES linux AND IS_DIRECTORY "$ENV{H5ZWASM_SYSROOT}")
  set(CMAKE_SYSROOT "$ENV{H5ZWASM_SYSROOT}")
  set(CMAKE_EXE_LINKER_FLAGS_INIT
      "\"-B${CMAKE_SYSROOT}/usr/lib64\" \"-L${CMAKE_SYSROOT}/usr/lib64\" -Wl,--allow-shlib-undefined")
endif()

# Otherwise it would load plugins from the folder in which it was built.
if("$ENV{TARGET}" MATCHES windows)
  set(H5_DEFAULT_PLUGINDIR "%ALLUSERSPROFILE%/hdf5/lib/plugin")
else()
  set(H5_DEFAULT_PLUGINDIR /usr/local/hdf5/lib/plugin)
endif()

# The cmake crate describes another platform only where there is no file such as this one.
if(NOT "$ENV{TARGET}" STREQUAL "$ENV{HOST}")
  set(CMAKE_SYSTEM_PROCESSOR "$ENV{CARGO_CFG_TARGET_ARCH}")
  if("$ENV{TARGET}" MATCHES windows)
    set(CMAKE_SYSTEM_NAME Windows)
  elseif("$ENV{TARGET}" MATCHES darwin)
    set(CMAKE_SYSTEM_NAME Darwin)
  else()
    set(CMAKE_SYSTEM_NAME Linux)
  endif()
  string(REPLACE - _ target "$ENV{TARGET}")
  if(DEFINED ENV{CC_${target}})
    set(CMAKE_C_COMPILER "$ENV{CC_${target}}")
  endif()
  # HDF5's crate names Wine here, which a build should not need.
  set(CMAKE_CROSSCOMPILING_EMULATOR "")
endif()
