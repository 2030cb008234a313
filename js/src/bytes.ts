/** Bytes, text, and the memory of a WebAssembly instance. */

const encoder = new TextEncoder();
const decoder = new TextDecoder();

export const utf8 = (text: string): Uint8Array => encoder.encode(text);
export const textOf = (bytes: Uint8Array): string => decoder.decode(bytes);

export function bytesOf(source: ArrayBuffer | ArrayBufferView): Uint8Array {
  return ArrayBuffer.isView(source)
    ? new Uint8Array(source.buffer, source.byteOffset, source.byteLength)
    : new Uint8Array(source);
}

export const wordBytes = (words: ArrayLike<number>): Uint8Array => bytesOf(Uint32Array.from(words));

/** Addresses arrive as signed numbers, and a view is good only until the memory grows. */
export class Memory {
  constructor(private readonly memory: { readonly buffer: ArrayBufferLike }) {}

  get size(): number {
    return this.memory.buffer.byteLength;
  }

  bytes(start: number, length: number): Uint8Array {
    return new Uint8Array(this.memory.buffer, start >>> 0, length >>> 0);
  }

  word(address: number, index = 0): number {
    return new DataView(this.memory.buffer).getUint32((address >>> 0) + 4 * index, true);
  }

  /** The bytes whose start and length are the two words from `index` on. */
  span(address: number, index = 0): Uint8Array {
    return this.bytes(this.word(address, index), this.word(address, index + 1));
  }

  setWords(address: number, words: readonly number[]): void {
    this.bytes(address, 4 * words.length).set(wordBytes(words));
  }
}
