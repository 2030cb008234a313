/**
 * Taking a compressor out of its component.
 *
 * No JavaScript engine runs components. But our toolchains put all of a compressor into one core
 * module, whose imports and exports have wit-bindgen's names. `h5zwasm validate` checks the same
 * conditions, in component/src/javascript.rs.
 */

import { H5zwasmError } from "./error.js";

const HEADER = [0x00, 0x61, 0x73, 0x6d, 0x0d, 0x00, 0x01, 0x00];
const CORE_MODULE_SECTION = 1;

export const DECODE = /^h5zwasm:plugin\/compressor@1\.0\.\d+#decode$/;

function* coreModules(component: Uint8Array): Generator<Uint8Array> {
  let at = HEADER.length;
  const next = (): number => {
    const byte = component[at++];
    if (byte === undefined) throw new H5zwasmError("the file is cut short");
    return byte;
  };
  while (at < component.length) {
    const id = next();
    let size = 0;
    for (let byte = 128, weight = 1; byte >= 128; weight *= 128) {
      byte = next();
      size += (byte % 128) * weight;
    }
    if (!(at + size <= component.length)) throw new H5zwasmError("the file is cut short");
    if (id === CORE_MODULE_SECTION) yield component.subarray(at, at + size);
    at += size;
  }
}

export function compile(component: Uint8Array): WebAssembly.Module {
  if (HEADER.some((byte, index) => component[index] !== byte)) {
    throw new H5zwasmError("it is not a WebAssembly component; make one with `h5zwasm build`");
  }
  const found = [];
  for (const bytes of coreModules(component)) {
    const module = new WebAssembly.Module(bytes as BufferSource);
    if (WebAssembly.Module.exports(module).some(({ name }) => DECODE.test(name)))
      found.push(module);
  }
  if (found[0] === undefined || found.length > 1) {
    throw new H5zwasmError(
      "it has no single core module that exports version 1.0 of `decode` by wit-bindgen's name; " +
        "see `h5zwasm validate`",
    );
  }
  return found[0];
}
