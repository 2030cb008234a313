/** The filter inside h5wasm: js/bridge.c hands it each chunk, and it makes failed reads throw. */

import { Memory, wordBytes } from "./bytes.js";
import { H5zwasmError, messageOf } from "./error.js";
import type { Take } from "./guest.js";
import { FILTER_ID, type Module, type Transfer } from "./h5wasm.js";
import { platform } from "./platform.js";
import { reader } from "./reader.js";

const READ_ONLY = "in JavaScript h5zwasm only reads";
const REVERSE = 0x100;
const CHARACTER_DEVICE = 0o20666;
const WRITE_ONLY = 1;
const [INTEGER, FLOAT] = [0, 1];

/** As `decodeChunk` of the reader. */
export type Decode = (cdValues: Uint8Array, stored: Uint8Array, take: Take) => boolean;

export const decodeHere: Decode = (...given) => reader().decodeChunk(...given);
let decode = decodeHere;

/** Runs `read` with another way to decode its chunks. */
export function decodingWith<T>(other: Decode, read: () => T): T {
  decode = other;
  try {
    return read();
  } finally {
    decode = decodeHere;
  }
}

/** What the filter has met during one of h5wasm's calls. */
interface Seen {
  error?: unknown;
  lengths: Set<number>;
  isUnchecked: boolean;
}

let seen: Seen | undefined;

/** HDF5's callback, with its six arguments at `call`. It returns the length of the chunk, or 0. */
function filter(module: Module, call: number): number {
  // The heap is another object each time that it has grown.
  const heap = new Memory({
    get buffer() {
      return module.HEAPU8.buffer;
    },
  });
  const word = (index: number): number => heap.word(call, index);
  const [cdValues, old] = [heap.bytes(word(2), 4 * word(1)), heap.word(word(5))];
  let length = 0;
  try {
    if ((word(0) & REVERSE) === 0) throw new H5zwasmError(READ_ONLY);
    const isUnchecked = decode(cdValues, heap.bytes(old, word(3)), (chunk) => {
      const start = module._malloc(chunk.length);
      if (start === 0) throw new H5zwasmError("h5wasm has no memory for a chunk");
      heap.bytes(start, chunk.length).set(chunk);
      heap.setWords(word(5), [start]);
      heap.setWords(word(4), [(length = chunk.length)]);
      module._free(old);
    });
    seen?.lengths.add(length);
    if (seen) seen.isUnchecked ||= isUnchecked;
    return length;
  } catch (error) {
    if (seen) seen.error ??= error;
    return 0;
  }
}

/** The parameters have no checksum in older files, and HDF5 takes a chunk of any length. */
function fitsDataset(
  module: Module,
  file: unknown,
  path: string,
  { lengths, isUnchecked }: Seen,
): boolean {
  const { chunks, littleEndian, signed, size, type } = module.get_dataset_metadata(file, path);
  const [first] = module.get_dataset_filters(file, path);
  if (!chunks || first?.id !== FILTER_ID || (type !== INTEGER && type !== FLOAT)) return true;
  const length = chunks.reduce((product, extent) => product * extent, size);
  if ([...lengths].some((it) => it !== length)) return false;
  const array = isUnchecked ? reader().parameters(wordBytes(first.cd_values)).array : undefined;
  if (!array || array.element === "opaque") return true;
  const element = (type === FLOAT ? "f" : signed ? "i" : "u") + String(8 * size);
  const hasOrder = size === 1 || array.bigEndian !== littleEndian;
  return array.element === element && hasOrder && array.shape.join() === chunks.join();
}

/** By itself h5wasm ignores that a read has failed, and returns whatever was in its memory. */
function throwing(module: Module, read: Transfer): Transfer {
  return (file, ...rest) => {
    const path = typeof rest[0] === "string" ? rest[0] : undefined;
    const failure = (cause: unknown): H5zwasmError =>
      new H5zwasmError(`can't read ${path ?? "the region"}: ${messageOf(cause)}`, { cause });
    const now: Seen = (seen = { lengths: new Set(), isUnchecked: false });
    let status;
    try {
      status = read(file, ...rest);
    } catch (error) {
      // h5wasm's own handler knows less of the cause.
      throw now.error === undefined ? error : failure(now.error);
    } finally {
      seen = undefined;
    }
    if (now.error !== undefined) throw failure(now.error);
    if (status < 0) throw failure("HDF5 has failed. The file is damaged, or needs another filter");
    if (path !== undefined && now.lengths.size > 0 && !fitsDataset(module, file, path, now)) {
      throw failure(
        "its description is damaged: the filter's parameters don't fit its type or chunks",
      );
    }
    return status;
  };
}

/** HDF5 would fail only when it closes the dataset, and h5wasm takes no notice of that. */
function refusing(module: Module, change: Transfer): Transfer {
  return (file, path, ...rest) => {
    if (module.get_dataset_filters(file, path as string).some(({ id }) => id === FILTER_ID)) {
      throw new H5zwasmError(`can't change ${path as string}: ${READ_ONLY}`);
    }
    return change(file, path, ...rest);
  };
}

export async function install(module: Module): Promise<void> {
  const bridge = new URL("../wasm/bridge/libh5zwasm.so", import.meta.url);
  let folder = platform.folderOf?.(bridge);
  // Only h5wasm's build for Node sees the real files.
  if (folder === undefined || !module.FS.analyzePath(folder).exists) {
    folder = "/.h5zwasm";
    module.FS.mkdirTree(folder);
    module.FS.writeFile(`${folder}/libh5zwasm.so`, await platform.read(bridge));
  }
  module.insert_plugin_search_path(folder, 0);

  const write = (_stream: unknown, _heap: unknown, call: number, length: number): number => {
    const result = filter(module, call);
    new Memory(module.HEAPU8).setWords(call + length - 4, [result]);
    return length;
  };
  const device = { node: { mode: CHARACTER_DEVICE }, flags: WRITE_ONLY, stream_ops: { write } };
  module.FS.createStream({ ...device, position: 0, seekable: false }, FILTER_ID);
  module.get_dataset_data = throwing(module, module.get_dataset_data);
  module.get_region_data = throwing(module, module.get_region_data);
  module.resize_dataset = refusing(module, module.resize_dataset);
  module.set_dataset_data = refusing(module, module.set_dataset_data);
}
