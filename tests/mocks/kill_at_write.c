/* A mock for LD_PRELOAD, which kills its process just before the Nth change to one file.
 *
 *   KILL_FILE  the file
 *   KILL_AT    N, from 1
 *   KILL_TORN  if set, that write still happens up to the start of its last page, as under a real
 * kill
 */
#define _GNU_SOURCE
#include <signal.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { PAGE = 4096 };

static bool is_due(int descriptor) {
    static int count;
    const char *path = getenv("KILL_FILE"), *at = getenv("KILL_AT");
    struct stat own, watched;
    return path && at && !fstat(descriptor, &own) && !stat(path, &watched) &&
           own.st_dev == watched.st_dev && own.st_ino == watched.st_ino && ++count == atoi(at);
}

static ssize_t put(long call, int descriptor, const void *bytes, size_t length, off_t offset) {
    if (is_due(descriptor)) {
        size_t last = (offset + length - 1) % PAGE + 1;
        if (getenv("KILL_TORN") && last < length)
            syscall(call, descriptor, bytes, length - last, offset);
        raise(SIGKILL);
    }
    return syscall(call, descriptor, bytes, length, offset);
}

ssize_t write(int descriptor, const void *bytes, size_t length) {
    return put(SYS_write, descriptor, bytes, length, 0);
}

ssize_t pwrite(int descriptor, const void *bytes, size_t length, off_t offset) {
    return put(SYS_pwrite64, descriptor, bytes, length, offset);
}

ssize_t pwrite64(int descriptor, const void *bytes, size_t length, off64_t offset) {
    return put(SYS_pwrite64, descriptor, bytes, length, offset);
}

int ftruncate(int descriptor, off_t length) {
    if (is_due(descriptor)) raise(SIGKILL);
    return syscall(SYS_ftruncate, descriptor, length);
}

int ftruncate64(int descriptor, off64_t length) { return ftruncate(descriptor, length); }
