# What conda-forge's own pinning says, for a build outside it.
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
python: ["3.12"]
