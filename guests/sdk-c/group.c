/* The functions of h5zwasm_parent.h that reach MPI ranks. */
#include "call.h"
#include "group_wit.h"
#include "h5zwasm_parent.h"

h5zw_group h5zw_here(void) {
    h5zwasm_mpi_group_place_t place;
    h5zwasm_mpi_group_here(&place);
    return (h5zw_group){place.rank, place.size, place.worker_group, place.worker_groups};
}

h5zw_status h5zw_broadcast(size_t root, h5zw_bytes data, h5zw_bytes *result) {
    group_wit_list_u8_t own = {data.data, data.size}, answer;
    Error error;
    *result = (h5zw_bytes){0};
    if (!h5zwasm_mpi_group_broadcast(root, &own, &answer, (void *)&error)) return pass_on(&error);
    *result = YIELD(answer);
    return H5ZW_OK;
}

h5zw_status h5zw_all_gather(h5zw_bytes data, h5zw_bytes *results) {
    group_wit_list_u8_t own = {data.data, data.size};
    group_wit_list_list_u8_t answers;
    Error error;
    memset(results, 0, h5zw_here().size * sizeof *results);
    if (!h5zwasm_mpi_group_all_gather(&own, &answers, (void *)&error)) return pass_on(&error);
    for (size_t rank = 0; rank < answers.len; rank++) results[rank] = YIELD(answers.ptr[rank]);
    RELEASE(answers);
    return H5ZW_OK;
}
