/**
 * Reading with the compressors that a file carries.
 *
 * They are a stranger's code, so they run in a worker that can be ended. But h5wasm can't wait for
 * one. So it reads once to name the chunks, the worker decodes those, and it reads again.
 */

import { bytesOf } from "./bytes.js";
import { added, isAvailable } from "./catalog.js";
import { H5zwasmError, messageOf, within } from "./error.js";
import { type Decode, decodeHere, decodingWith } from "./filter.js";
import { type Dataset, FILTER_ID, type Group, type Range } from "./h5wasm.js";
import { platform } from "./platform.js";
import { reader } from "./reader.js";
import type { Answer, Request } from "./worker.js";

const GROUP = "_h5zwasm";
const COMPILE_SECONDS = 60;

export interface EmbeddedOptions {
  /** The part to read, as `slice` takes it. By default it is the whole dataset. */
  ranges?: Range[];
  /** The seconds that one chunk may take. By default they are 5, plus 20 for each MiB. */
  timeout?: number;
  /** Ends the read at once. */
  signal?: AbortSignal;
}

/** A chunk that needs one of the file's compressors. */
interface Wanted {
  cdValues: Uint8Array;
  stored: Uint8Array;
  length: number;
  answer?: Answer;
}

/** The checked file of a compressor, unless the dataset's file has none of that name. */
function carried(dataset: Dataset, name: string): Uint8Array | undefined {
  const root = dataset.parent.get("/") as Group;
  const group = root.keys().includes(GROUP) ? (root.get(GROUP) as Partial<Group>) : {};
  const builds = group.keys?.().filter((key) => reader().texts("embedded_name", [key])[0] === name);
  const [key, other] = builds ?? [];
  if (key === undefined) return undefined;
  return within(`can't use the file's \`${name}\``, () => {
    if (other !== undefined) throw new H5zwasmError("it carries two builds of it");
    const entry = group.get?.(key) as Partial<Dataset> | null;
    if (entry?.metadata?.size !== 1) throw new H5zwasmError("it is no array of bytes");
    if (entry.filters?.some(({ id }) => id === FILTER_ID)) {
      throw new H5zwasmError("it was itself compressed with h5zwasm; embed it again");
    }
    reader().texts("check_embedded_len", [String(entry.metadata.total_size)]);
    const { value } = entry;
    const wasm = ArrayBuffer.isView(value) ? bytesOf(value) : new Uint8Array();
    reader().texts("check_embedded", [key, wasm]);
    return wasm;
  });
}

/** Has a new worker answer each of the chunks. */
async function decodeInWorker(
  compressors: [string, Uint8Array][],
  chunks: Wanted[],
  options: EmbeddedOptions,
): Promise<void> {
  const { signal, timeout } = options;
  let settle: { resolve(answer: Answer): void; reject(error: unknown): void } | undefined;
  const stop = (cause: unknown): void => settle?.reject(new H5zwasmError(messageOf(cause)));
  const abort = (): void => settle?.reject(signal?.reason);
  const worker = platform.startWorker?.((answer) => settle?.resolve(answer as Answer), stop);
  let timer: ReturnType<typeof setTimeout> | undefined;
  const ask = async (request: Request, seconds: number): Promise<Answer> => {
    signal?.throwIfAborted();
    clearTimeout(timer);
    const late = `the file's compressor was ended, as it took over ${String(+seconds.toPrecision(3))} s`;
    // A longer delay would count as none.
    timer = setTimeout(stop, Math.min(1000 * seconds, 2 ** 31 - 1), late);
    const answer = await new Promise<Answer>((resolve, reject) => {
      settle = { resolve, reject };
      worker?.post(request);
    });
    if (answer.error !== undefined) throw new H5zwasmError(answer.error);
    return answer;
  };
  signal?.addEventListener("abort", abort);
  try {
    await ask({ compressors }, COMPILE_SECONDS);
    for (const chunk of chunks) {
      const { cdValues, stored, length } = chunk;
      chunk.answer = await ask({ cdValues, stored }, timeout ?? 5 + (20 * length) / 2 ** 20);
    }
  } finally {
    signal?.removeEventListener("abort", abort);
    clearTimeout(timer);
    worker?.end();
  }
}

/**
 * Reads a dataset as `value` or `slice` does, and runs the file's own copy of each compressor that
 * is missing. That copy must have the right hash, and it runs in a worker with a time limit.
 */
export async function readEmbedded<Value>(
  dataset: Dataset<Value>,
  options: EmbeddedOptions = {},
): Promise<Value> {
  if (!((options.timeout ?? 1) > 0)) throw new RangeError("the timeout must be above 0 seconds");
  const [wanted, missing] = [[] as Wanted[], new Set<string>()];
  // A filter that comes before ours may refuse the zeros, and then it takes a round for each chunk.
  for (;;) {
    options.signal?.throwIfAborted();
    const known = wanted.length;
    let next = 0;
    const decode: Decode = (cdValues, stored, take) => {
      const { compressors, length } = reader().parameters(cdValues);
      const lacking = compressors.filter((name) => !isAvailable(name));
      if (lacking.length === 0 || length === 0) return decodeHere(cdValues, stored, take);
      for (const name of lacking) missing.add(name);
      const chunk = (wanted[next++] ??= {
        cdValues: cdValues.slice(),
        stored: stored.slice(),
        length,
      });
      if (
        chunk.stored.length !== stored.length ||
        chunk.stored.some((byte, at) => byte !== stored[at])
      ) {
        throw new H5zwasmError("the file has changed during the read");
      }
      take(chunk.answer?.chunk ?? new Uint8Array(length));
      return chunk.answer?.isUnchecked ?? false;
    };
    try {
      const value = decodingWith(decode, () =>
        options.ranges ? dataset.slice(options.ranges) : dataset.value,
      );
      if (wanted.length === known) return value;
    } catch (error) {
      if (wanted.length === known) throw error;
    }
    try {
      const compressors = [...added];
      for (const name of missing) {
        const wasm = carried(dataset, name);
        if (wasm) compressors.push([name, wasm]);
      }
      await decodeInWorker(compressors, wanted.slice(known), options);
    } catch (cause) {
      if (!(cause instanceof H5zwasmError)) throw cause;
      throw new H5zwasmError(`can't read ${dataset.path}: ${cause.message}`, { cause });
    }
  }
}
