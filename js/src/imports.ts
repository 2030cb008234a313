/** The host's interfaces, as a compressor that decodes finds them: one thread, one rank, no GPU. */

import { wordBytes } from "./bytes.js";
import { H5zwasmError, messageOf } from "./error.js";
import type { CoreFunction, Guest, Host, Take } from "./guest.js";
import { wasi } from "./wasi.js";

const MAX_JOBS = 4096;

type Interfaces = Record<string, Record<string, CoreFunction> | undefined>;

function interfaces(guest: Guest): Interfaces {
  /** A copy, since the guest's memory may grow while the bytes are in use. */
  const copy = (start: number, length: number): Uint8Array =>
    guest.memory.bytes(start, length).slice();
  /** The words of a `result<list<u8>, error>`. */
  const resultOf = (work: (host: Host, take: Take) => void): number[] => {
    let words: number[] = [];
    try {
      if (!guest.host) throw new H5zwasmError("no call is under way");
      work(guest.host, (bytes) => (words = [0, ...guest.give(bytes), 0, 0]));
      return words;
    } catch (error) {
      return guest.failure("failed", messageOf(error));
    }
  };
  const put = (address: number, words: number[]): void => {
    guest.memory.setWords(address, words);
  };
  const refuse =
    (message: string): CoreFunction =>
    (...numbers) => {
      put(numbers.at(-1) ?? 0, guest.failure("unavailable", message));
    };
  const onlyDecoding = refuse("while it decodes, its children can only decode");
  const noDevice = refuse("there is no CUDA device in JavaScript");

  return {
    "h5zwasm:plugin/log": {
      write: (start, length) => {
        guest.print(guest.memory.bytes(start, length));
        guest.log += "\n";
      },
    },
    "h5zwasm:children/children": {
      decode: (child, childLength, name, nameLength, size, shape, rank, frame, length, out) => {
        const layout = { element: copy(name, nameLength), size, shape: copy(shape, 8 * rank) };
        const result = resultOf((host, take) => {
          host.decodeChild(
            copy(child, childLength),
            layout,
            guest.memory.bytes(frame, length),
            take,
          );
        });
        put(out, result);
      },
      "describe-option": onlyDecoding,
      encode: onlyDecoding,
      plan: onlyDecoding,
    },
    "h5zwasm:threads/pool": {
      width: () => 1,
      "run-all": (start, length, jobs, count, out) => {
        if (count >>> 0 > MAX_JOBS) throw new H5zwasmError("it has asked for too many jobs");
        const shared = copy(start, length);
        const results = Array.from({ length: count }, (_, index) =>
          resultOf((host, take) => {
            host.runJob(shared, guest.memory.span(jobs, 2 * index), take);
          }),
        );
        put(out, [guest.give(wordBytes(results.flat()), 4)[0], count]);
      },
    },
    "h5zwasm:mpi/group": {
      here: (out) => {
        put(out, [0, 1, 0, 1]);
      },
      broadcast: (root, start, length, out) => {
        const own = (): number[] => [0, ...guest.give(copy(start, length))];
        put(out, root === 0 ? own() : guest.failure("failed", "there is only one rank"));
      },
      "all-gather": (start, length, out) => {
        put(out, [0, guest.give(wordBytes(guest.give(copy(start, length))), 4)[0], 1]);
      },
    },
    "h5zwasm:cuda/device": {
      count: () => 0,
      "[static]module.compile": noDevice,
      "[static]module.from-ptx": noDevice,
      "[static]queue.open": noDevice,
    },
  };
}

/** All that a module imports. A function that isn't known fails when it is called. */
export function importsOf(module: WebAssembly.Module, guest: Guest): WebAssembly.Imports {
  const known = interfaces(guest);
  const imports = Object.create(null) as Record<string, Record<string, CoreFunction>>;
  const own = <T>(all: Record<string, T> | undefined, key: string): T | undefined =>
    all && Object.hasOwn(all, key) ? all[key] : undefined;
  for (const { module: from, name } of WebAssembly.Module.imports(module)) {
    const lacking = (): never => {
      throw new H5zwasmError(
        `it has called \`${name}\` of ${from}, which JavaScript doesn't provide`,
      );
    };
    const ours = own(own(known, from.replace(/@1\.0\.\d+$/, "")), name);
    imports[from] ??= Object.create(null) as Record<string, CoreFunction>;
    imports[from][name] = from === "wasi_snapshot_preview1" ? wasi(guest, name) : (ours ?? lacking);
  }
  return imports;
}
