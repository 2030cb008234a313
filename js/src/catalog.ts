/** From a compressor's name to an instance of it. Each is fetched and compiled at its first use. */

import { compile } from "./component.js";
import { H5zwasmError, messageOf, within } from "./error.js";
import { Guest, type Host, Refusal } from "./guest.js";
import { importsOf } from "./imports.js";
import { platform } from "./platform.js";
import { STOCK } from "./stock.js";

/** Memory never shrinks, so an instance with more than this is dropped after its call. */
export const MAX_KEPT_MEMORY = 256 << 20;

interface Compressor {
  module: WebAssembly.Module;
  idle: Guest[];
}

const loaded = new Map<string, Compressor>();
/** The files of the user's own compressors, for a worker. */
export const added = new Map<string, Uint8Array>();

export const isAvailable = (name: string): boolean => added.has(name) || STOCK.has(name);

function load(name: string, read: () => Uint8Array): Compressor {
  const module = within(`can't load the compressor \`${name}\``, () => compile(read()));
  const compressor = { module, idle: [] };
  loaded.set(name, compressor);
  return compressor;
}

export function add(name: string, wasm: Uint8Array): void {
  load(name, () => wasm);
  added.set(name, wasm);
}

function get(name: string): Compressor {
  const [known, url] = [loaded.get(name), STOCK.get(name)];
  if (known) return known;
  if (url) return load(name, () => platform.readNow(url));
  throw new H5zwasmError(
    `the compressor \`${name}\` is missing. Give ${name}.wasm to addCompressor, or if the file ` +
      "carries it, call readEmbedded",
  );
}

/** Lends `work` an instance that no other call is using. */
export function withGuest(name: string, host: Host, work: (guest: Guest) => void): void {
  const { module, idle } = get(name);
  const guest = idle.pop() ?? new Guest(module, (it) => importsOf(module, it));
  [guest.host, guest.log] = [host, ""];
  let isSound = true;
  try {
    work(guest);
  } catch (cause) {
    isSound = cause instanceof Refusal;
    if (cause instanceof H5zwasmError) throw cause;
    const printed = guest.log.trim() && `. It printed: ${guest.log.trim()}`;
    throw new H5zwasmError(`it trapped: ${messageOf(cause)}${printed}`, { cause });
  } finally {
    guest.host = undefined;
    if (isSound && guest.memory.size <= MAX_KEPT_MEMORY) idle.push(guest);
  }
}

/** For when compressors have returned wrong values, so that their state can't be trusted. */
export function dropInstances(): void {
  for (const { idle } of loaded.values()) idle.length = 0;
}
