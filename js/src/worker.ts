/** What the worker for embedded compressors does. It is ended after one read. */

import { add } from "./catalog.js";
import { messageOf } from "./error.js";
import { loadReader, reader } from "./reader.js";

export type Request =
  { compressors: [string, Uint8Array][] } | { cdValues: Uint8Array; stored: Uint8Array };

export interface Answer {
  chunk?: Uint8Array;
  isUnchecked?: boolean;
  error?: string;
}

export async function serve(request: Request): Promise<Answer> {
  try {
    if ("compressors" in request) {
      await loadReader();
      for (const [name, wasm] of request.compressors) add(name, wasm);
      return {};
    }
    let chunk;
    const isUnchecked = reader().decodeChunk(request.cdValues, request.stored, (bytes) => {
      chunk = bytes.slice();
    });
    return { chunk, isUnchecked };
  } catch (error) {
    return { error: messageOf(error) };
  }
}
