// For javascript.py: reads the file that each line of input names, and prints the seconds that took
// and the values' hash.
import { createHash } from "node:crypto";
import { createInterface } from "node:readline";

import h5wasm from "h5wasm/node";
import { register } from "h5zwasm";

await register(h5wasm);
for await (const path of createInterface(process.stdin)) {
  const start = performance.now();
  const file = new h5wasm.File(path, "r");
  const values = /** @type {import("h5wasm").Dataset} */ (file.get("data")).value;
  file.close();
  const seconds = (performance.now() - start) / 1000;
  const hash = createHash("sha256").update(/** @type {Uint8Array} */ (values));
  console.log(seconds, hash.digest("hex"));
}
