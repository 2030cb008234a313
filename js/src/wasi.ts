/** A WASI 0.1 with no files, environment or time, for compressors that link a C library. */

import { H5zwasmError } from "./error.js";
import type { CoreFunction, Guest } from "./guest.js";

const SUCCESS = 0;
const BAD_DESCRIPTOR = 8;

export function wasi(guest: Guest, name: string): CoreFunction {
  const put = (address: number, ...words: number[]): number => {
    guest.memory.setWords(address, words);
    return SUCCESS;
  };
  let nanoseconds = 0;
  switch (name) {
    case "args_sizes_get":
    case "environ_sizes_get":
      return (count, size) => put(count, 0) + put(size, 0);
    case "args_get":
    case "environ_get":
    case "sched_yield":
      return () => SUCCESS;
    case "clock_res_get":
      return (_clock, out) => put(out, 1000, 0);
    case "clock_time_get":
      // It creeps on, so that a loop which watches it ends.
      return (_clock, _precision, out) => put(out, (nanoseconds += 1000), nanoseconds / 2 ** 32);
    case "random_get":
      // No result may depend on these.
      return (start, length) => {
        guest.memory.bytes(start, length).forEach((_, at, all) => (all[at] = 157 * at + 41));
        return SUCCESS;
      };
    case "fd_write":
      return (descriptor, spans, count, out) => {
        if (descriptor !== 1 && descriptor !== 2) return BAD_DESCRIPTOR;
        let written = 0;
        for (let index = 0; index < count; index++) {
          const bytes = guest.memory.span(spans, 2 * index);
          guest.print(bytes);
          written += bytes.length;
        }
        return put(out, written);
      };
    case "proc_exit":
      return () => {
        throw new H5zwasmError("it called exit");
      };
    default:
      return () => BAD_DESCRIPTOR;
  }
}
