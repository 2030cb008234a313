/** The stock compressors. Each address is written out, so that bundlers find the file. */
export const STOCK = new Map([
  ["auto", new URL("../wasm/auto.wasm", import.meta.url)],
  ["best", new URL("../wasm/best.wasm", import.meta.url)],
  ["bitround", new URL("../wasm/bitround.wasm", import.meta.url)],
  ["bitshuffle", new URL("../wasm/bitshuffle.wasm", import.meta.url)],
  ["deflate", new URL("../wasm/deflate.wasm", import.meta.url)],
  ["delta", new URL("../wasm/delta.wasm", import.meta.url)],
  ["lz4", new URL("../wasm/lz4.wasm", import.meta.url)],
  ["multires", new URL("../wasm/multires.wasm", import.meta.url)],
  ["opt", new URL("../wasm/opt.wasm", import.meta.url)],
  ["pco", new URL("../wasm/pco.wasm", import.meta.url)],
  ["quant", new URL("../wasm/quant.wasm", import.meta.url)],
  ["shuffle", new URL("../wasm/shuffle.wasm", import.meta.url)],
  ["sperr", new URL("../wasm/sperr.wasm", import.meta.url)],
  ["sz3", new URL("../wasm/sz3.wasm", import.meta.url)],
  ["zfp", new URL("../wasm/zfp.wasm", import.meta.url)],
  ["zstd", new URL("../wasm/zstd.wasm", import.meta.url)],
]);
