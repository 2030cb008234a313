// What `throw` calls. The C++ library for WASI can't unwind, so an exception ends the call, and
// the host's error quotes its type and message.
#include <cxxabi.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <stdexcept>
#include <typeinfo>

namespace {

// How the Itanium ABI describes a class that has one base, at offset 0.
struct DerivedType {
    const void *kind;
    const char *name;
    const std::type_info *base;
};

bool is_standard_exception(const std::type_info *type) {
    DerivedType model, found;
    std::memcpy(&model, static_cast<const void *>(&typeid(std::runtime_error)), sizeof model);
    while (*type != typeid(std::exception)) {
        std::memcpy(&found.kind, static_cast<const void *>(type), sizeof found.kind);
        if (found.kind != model.kind) return false;
        std::memcpy(&found, static_cast<const void *>(type), sizeof found);
        type = found.base;
    }
    return true;
}

}  // namespace

namespace __cxxabiv1 {

extern "C" void *__cxa_allocate_exception(size_t size) noexcept {
    void *exception = std::malloc(size);
    if (!exception) __builtin_trap();
    return exception;
}

extern "C" void __cxa_throw(void *exception, std::type_info *type, void *(*)(void *)) {
    const char *what = "";
    if (is_standard_exception(type)) what = static_cast<std::exception *>(exception)->what();
    if (*type == typeid(const char *)) what = *static_cast<const char **>(exception);
    std::fprintf(stderr, "C++ exception (%s): %s\n", type->name(), what);
    __builtin_trap();
}

}  // namespace __cxxabiv1
