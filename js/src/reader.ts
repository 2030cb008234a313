/** The stored format, which js/reader knows. Nothing in JavaScript parses it. */

import { Memory, textOf, utf8, wordBytes } from "./bytes.js";
import { MAX_KEPT_MEMORY, dropInstances, withGuest } from "./catalog.js";
import { H5zwasmError, messageOf } from "./error.js";
import type { CoreFunction, Host, Take } from "./guest.js";
import { platform } from "./platform.js";

/** The type and shape of an array, in C order. */
export interface ArrayLayout {
  /** From "u8" to "i64", or "f16", "f32", "f64" or "opaque". */
  element: string;
  elementSize: number;
  shape: number[];
  bigEndian: boolean;
}

export interface Parameters {
  spec: string;
  compressors: string[];
  /** The bytes of the longest chunk. */
  length: number;
  array?: ArrayLayout;
}

interface Call {
  take: Take;
  refusal?: string;
}

class Reader {
  private readonly exports: Record<string, CoreFunction | undefined>;
  private readonly memory: Memory;
  /** The innermost. A compressor's child is decoded by a call within a call. */
  private current: Call | undefined;
  private hasThrown = false;

  constructor(module: WebAssembly.Module) {
    const host = {
      reply: (start: number, length: number) =>
        this.current?.take(this.memory.bytes(start, length)),
      refuse: (start: number, length: number) => {
        if (this.current) this.current.refusal = textOf(this.memory.bytes(start, length));
      },
      decode_stage: (request: number) => this.decodeStage(request),
      reset: dropInstances,
    };
    const { exports } = new WebAssembly.Instance(module, { host });
    this.exports = exports as typeof this.exports;
    this.memory = new Memory(exports.memory as WebAssembly.Memory);
  }

  get isWorn(): boolean {
    return !this.current && (this.hasThrown || this.memory.size > MAX_KEPT_MEMORY);
  }

  parameters(cdValues: Uint8Array): Parameters {
    const [spec = "", names = "", length, element, size, shape = "", isBig] = this.texts(
      "parameters",
      [cdValues],
    );
    const array =
      element === undefined
        ? undefined
        : {
            element,
            elementSize: Number(size),
            shape: JSON.parse(shape) as number[],
            bigEndian: isBig === "true",
          };
    return { spec, compressors: names.split(" "), length: Number(length), array };
  }

  /** Shows `take` the chunk. It returns true if no checksum has vouched for its type and shape. */
  decodeChunk(cdValues: Uint8Array, stored: Uint8Array, take: Take): boolean {
    let replies = 0;
    this.call("decode_chunk", [cdValues, stored], (bytes) => {
      if (replies++ === 0) take(bytes);
    });
    return replies > 1;
  }

  texts(name: string, parts: (Uint8Array | string)[]): string[] {
    const texts: string[] = [];
    this.call(name, parts, (bytes) => texts.push(textOf(bytes)));
    return texts;
  }

  /** Calls one of the module's functions, and shows `take` each of its replies. */
  call(name: string, given: (Uint8Array | string)[], take: Take): void {
    const parts = given.map((part) => (typeof part === "string" ? utf8(part) : part));
    const size = parts.reduce((sum, part) => sum + 8 + part.length, 0);
    const list = size < 2 ** 31 ? (this.exports.allocate?.(size) as number) >>> 0 : 0;
    if (list === 0) throw new H5zwasmError(`there is no memory for ${String(size)} bytes`);
    let start = list + 8 * parts.length;
    parts.forEach((part, index) => {
      this.memory.setWords(list + 8 * index, [start, part.length]);
      this.memory.bytes(start, part.length).set(part);
      start += part.length;
    });

    const outer = this.current;
    const call: Call = (this.current = { take });
    try {
      this.exports[name]?.(list);
      this.exports.release?.(list, size);
    } catch (error) {
      // Its stack and its heap were left as they were.
      this.hasThrown = true;
      throw error;
    } finally {
      this.current = outer;
    }
    if (call.refusal !== undefined) throw new H5zwasmError(call.refusal);
  }

  /** Serves a `Request` of js/reader/src/stages.rs. */
  private decodeStage(request: number): number {
    const word = (index: number): number => this.memory.word(request, index);
    const span = (index: number): Uint8Array => this.memory.span(request, 3 + 2 * index);
    const [stage, format, size, name] = [word(0), word(1), word(2), textOf(span(0))];
    const host: Host = {
      decodeChild: (child, layout, frame, take) => {
        const element = Uint8Array.from([
          ...wordBytes([layout.size]),
          ...layout.element.subarray(0, 8),
        ]);
        this.call("decode_child", [wordBytes([stage]), child, element, layout.shape, frame], take);
      },
      runJob: (shared, job, take) => {
        withGuest(name, host, (guest) => {
          guest.runJob(shared, job, take);
        });
      },
    };
    const fill: Take = (block) => {
      const output = span(4);
      if (block.length !== output.length) {
        const [found, wanted] = [String(block.length), String(output.length)];
        throw new H5zwasmError(`it returned ${found} bytes instead of ${wanted}`);
      }
      output.set(block);
    };
    try {
      withGuest(name, host, (guest) => {
        guest.decode({ element: span(1), size, shape: span(2) }, format, span(3), fill);
      });
      return 0;
    } catch (error) {
      return new TextEncoder().encodeInto(messageOf(error) || "it gave no reason", span(5)).written;
    }
  }
}

let module: WebAssembly.Module | undefined;
let instance: Reader | undefined;

export async function loadReader(): Promise<void> {
  const url = new URL("../wasm/reader/reader.wasm", import.meta.url);
  module ??= await WebAssembly.compile((await platform.read(url)) as BufferSource);
}

export function reader(): Reader {
  if (!module) throw new H5zwasmError("call `await register(h5wasm)` first");
  if (!instance || instance.isWorn) instance = new Reader(module);
  return instance;
}
