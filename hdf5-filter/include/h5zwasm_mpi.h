/* Lending MPI ranks to compressors. The plain filter under parallel HDF5 needs none of this.
 *
 * The ranks of a communicator form a group. Its rank 0 leads, and uses HDF5. The others serve: they
 * take part in each call of a collective compressor, and sleep in between.
 *
 *     int is_leader;
 *     h5zwasm_group_begin(comm, &is_leader);
 *     if (is_leader) write_the_file();
 *     h5zwasm_group_end();
 */
#ifndef H5ZWASM_MPI_H
#define H5ZWASM_MPI_H

#include <mpi.h>
#include <stdio.h>

#include "h5zwasm.h"

/* MPI's standard ABI has no MPI_Comm_c2f. Such a program links, and its calls return an error. */
#if defined(MPI_ABI_VERSION) && MPI_ABI_VERSION > 0
#define H5ZWASM_COMM_HANDLE(comm) MPI_Comm_toint(comm)
#else
#define H5ZWASM_COMM_HANDLE(comm) ((int)MPI_Comm_c2f(comm))
#endif

/* Starts a scope of resources for this thread, in which "distributed:mpi_comm" is a duplicate of
 * `comm`. All its ranks must call this. */
static inline int h5zwasm_group_begin(MPI_Comm comm, int *is_leader) {
    return h5zwasm_group_begin_f(H5ZWASM_COMM_HANDLE(comm), is_leader);
}

/* Ends that scope. The leader flushes its datasets, and dismisses the others. They serve until
 * then, unless they have done so in h5zwasm_serve(). */
static inline int h5zwasm_group_end(void) { return h5zwasm_group_end_in("here"); }

/* Like h5zwasm_set_resource, for "distributed:mpi_comm" or "/opt/a:distributed:mpi_comm". All ranks
 * of `comm` must call this. They leave the group when the setting or its scope ends. */
static inline int h5zwasm_set_communicator(const char *spec, const char *key, MPI_Comm comm) {
    char handle[16];
    snprintf(handle, sizeof handle, "%d", H5ZWASM_COMM_HANDLE(comm));
    return h5zwasm_set_resource(spec, key, handle);
}

#endif
