/** One instance of a compressor, and the calls into it by the component model's canonical ABI. */

import { Memory, textOf, utf8 } from "./bytes.js";
import { DECODE } from "./component.js";
import { H5zwasmError } from "./error.js";

const RUN = /^h5zwasm:threads\/worker@1\.0\.\d+#run$/;
const MAX_LOG = 400;

export type CoreFunction = (...numbers: number[]) => unknown;
/** Receives bytes that are good only during the call. */
export type Take = (bytes: Uint8Array) => void;

/** WIT's `layout`. The shape holds 64-bit numbers. */
export interface Layout {
  element: Uint8Array;
  size: number;
  shape: Uint8Array;
}

/** What a compressor can have the host do while it decodes. */
export interface Host {
  decodeChild(child: Uint8Array, layout: Layout, frame: Uint8Array, take: Take): void;
  runJob(shared: Uint8Array, job: Uint8Array, take: Take): void;
}

/** An error that the compressor has returned. Unlike a trap, it leaves the instance sound. */
export class Refusal extends H5zwasmError {}

export class Guest {
  readonly memory: Memory;
  /** That of the call which is under way. */
  host: Host | undefined;
  /** The end of what it has printed during that call. */
  log = "";
  private readonly exports: Record<string, CoreFunction | undefined>;

  constructor(module: WebAssembly.Module, importsFor: (guest: Guest) => WebAssembly.Imports) {
    const { exports } = new WebAssembly.Instance(module, importsFor(this));
    if (!(exports.memory instanceof WebAssembly.Memory) || !exports.cabi_realloc) {
      throw new H5zwasmError("its core module doesn't export `memory` and `cabi_realloc`");
    }
    this.memory = new Memory(exports.memory);
    this.exports = exports as typeof this.exports;
    this.exports._initialize?.();
  }

  print(bytes: Uint8Array): void {
    this.log = (this.log + textOf(bytes.subarray(-MAX_LOG))).slice(-MAX_LOG);
  }

  /** Copies bytes into its memory, and returns their start and length. */
  give(bytes: Uint8Array, alignment = 1): [number, number] {
    const start = this.exports.cabi_realloc?.(0, 0, alignment, bytes.length) as number;
    this.memory.bytes(start, bytes.length).set(bytes);
    return [start, bytes.length];
  }

  /** The words of a `result` that holds an `error`. */
  failure(kind: string, message: string): number[] {
    return [1, ...this.give(utf8(kind)), ...this.give(utf8(message))];
  }

  decode(layout: Layout, format: number, stream: Uint8Array, take: Take): void {
    const [shape, shapeBytes] = this.give(layout.shape, 8);
    const described = [...this.give(layout.element), layout.size, shape, shapeBytes / 8];
    this.call(DECODE, [...described, format, ...this.give(stream)], take);
  }

  runJob(shared: Uint8Array, job: Uint8Array, take: Take): void {
    this.call(RUN, [...this.give(shared), ...this.give(job)], take);
  }

  /** Calls a function that returns `result<list<u8>, error>`. */
  private call(pattern: RegExp, numbers: number[], take: Take): void {
    const name = Object.keys(this.exports).find((it) => pattern.test(it));
    if (name === undefined) throw new H5zwasmError("it has jobs, but exports no `worker`");
    const result = this.exports[name]?.(...numbers) as number;
    const isRefused = this.memory.bytes(result, 1)[0] !== 0;
    const message = isRefused && textOf(this.memory.span(result, 3).subarray(0, MAX_LOG));
    if (!isRefused) take(this.memory.span(result, 1));
    this.exports[`cabi_post_${name}`]?.(result);
    if (message !== false) throw new Refusal(message);
  }
}
