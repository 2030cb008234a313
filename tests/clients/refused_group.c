/* Prints why it gets no group. argv[1] says how MPI starts: "init" or "session". */
#include <h5zwasm_mpi.h>
#include <string.h>

int main(int argc, char **argv) {
    MPI_Comm comm = MPI_COMM_WORLD;
    MPI_Session session = MPI_SESSION_NULL;
    if (strcmp(argv[1], "session") == 0) {
        MPI_Group world;
        MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session);
        MPI_Group_from_session_pset(session, "mpi://WORLD", &world);
        MPI_Comm_create_from_group(world, "test", MPI_INFO_NULL, MPI_ERRORS_RETURN, &comm);
        MPI_Group_free(&world);
    } else {
        MPI_Init(&argc, &argv);
    }
    int is_leader;
    if (h5zwasm_group_begin(comm, &is_leader)) puts(h5zwasm_last_error());
    if (h5zwasm_set_communicator(NULL, "distributed:mpi_comm", comm)) puts(h5zwasm_last_error());
    if (session == MPI_SESSION_NULL) return MPI_Finalize();
    MPI_Comm_free(&comm);
    return MPI_Session_finalize(&session);
}
