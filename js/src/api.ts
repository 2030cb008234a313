/** Reads data that h5zwasm has compressed. docs/javascript.md is the manual. */

import { bytesOf, textOf, wordBytes } from "./bytes.js";
import { add } from "./catalog.js";
import { install } from "./filter.js";
import type { Module } from "./h5wasm.js";
import { type ArrayLayout, loadReader, reader } from "./reader.js";

export { type Description, describe } from "./describe.js";
export { type EmbeddedOptions, readEmbedded } from "./embedded.js";
export { H5zwasmError } from "./error.js";

type Bytes = ArrayBuffer | ArrayBufferView;

/** An array from a packet. Without a layout it is plain bytes. */
export interface Decoded extends Partial<ArrayLayout> {
  data: Uint8Array;
  spec: string;
  /** The writer's own text. Python keeps the dtype and the shape there. */
  note: string;
}

const installed = new WeakMap<Module, Promise<void>>();

/** Lets h5wasm read datasets that use h5zwasm. From then on, a read that fails throws. */
export async function register(h5wasm: { ready: Promise<unknown> }): Promise<void> {
  const module = (await h5wasm.ready) as Module | undefined;
  if (!module?.FS) throw new TypeError("register takes what `import h5wasm` gives");
  await loadReader();
  const once = installed.get(module) ?? install(module);
  installed.set(module, once);
  await once.catch((error: unknown) => {
    installed.delete(module);
    throw error;
  });
}

/** Adds a compressor of your own, by its name in specs. It runs on this thread, with no time limit. */
export function addCompressor(name: string, wasm: Bytes): void {
  add(name.toLowerCase(), new Uint8Array(bytesOf(wasm)));
}

function decoded(cdValues: Uint8Array, stored: Uint8Array): Uint8Array {
  let chunk = new Uint8Array();
  reader().decodeChunk(cdValues, stored, (bytes) => (chunk = bytes.slice()));
  return chunk;
}

/** Decodes one chunk as HDF5 stores it, given the `cd_values` of its dataset's filter. */
export async function decodeChunk(cdValues: ArrayLike<number>, stored: Bytes): Promise<Uint8Array> {
  await loadReader();
  return decoded(wordBytes(cdValues), bytesOf(stored));
}

/** Decodes what `h5zwasm.encode` in Python or `h5zwasm_encode` in C has made. */
export async function decodePacket(packet: Bytes): Promise<Decoded> {
  await loadReader();
  const [bytes, parts] = [bytesOf(packet), [] as Uint8Array[]];
  reader().call("open_packet", [bytes], (part) => parts.push(part.slice()));
  const [cdValues, note, frameLength] = parts as [Uint8Array, Uint8Array, Uint8Array];
  const data = decoded(cdValues, bytes.subarray(bytes.length - Number(textOf(frameLength))));
  const { spec, array } = reader().parameters(cdValues);
  return { data, spec, note: textOf(note), ...array };
}
