# Compiles the command's own HDF5 against the same old glibc that glibc.rs links.
if(IS_DIRECTORY "$ENV{H5ZWASM_SYSROOT}")
  set(CMAKE_SYSROOT "$ENV{H5ZWASM_SYSROOT}")
  set(CMAKE_EXE_LINKER_FLAGS_INIT
      "\"-B${CMAKE_SYSROOT}/usr/lib64\" \"-L${CMAKE_SYSROOT}/usr/lib64\" -Wl,--allow-shlib-undefined")
endif()

# Otherwise it would load plugins from the folder in which it was built.
set(H5_DEFAULT_PLUGINDIR /usr/local/hdf5/lib/plugin)
