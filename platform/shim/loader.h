/* What a shim needs from the system. The build defines LIBRARY as the filter's file name. */

#ifdef _WIN32
#define EXPORTED __declspec(dllexport)
#else
#define EXPORTED __attribute__((visibility("default")))
#endif

/* A function of the filter's library, or NULL. That library is the copy that the process has, or
 * else the one that HDF5 would load, or else the nearest. */
void *function_of_filter(const char *name);
