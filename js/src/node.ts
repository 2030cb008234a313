/** The entry point for Node. */

import { readFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { fileURLToPath } from "node:url";
import { Worker } from "node:worker_threads";

import { usePlatform } from "./platform.js";

export * from "./api.js";

usePlatform({
  read: (url) => readFile(url),
  readNow: (url) => readFileSync(url),
  folderOf: (url) => fileURLToPath(new URL(".", url)),
  startWorker(onMessage, onError) {
    // The program's own options, such as --input-type, need not suit a worker.
    const worker = new Worker(new URL("./node-worker.js", import.meta.url), { execArgv: [] });
    worker.on("message", onMessage).on("error", onError);
    return {
      post: (message) => {
        worker.postMessage(message);
      },
      end: () => void worker.terminate(),
    };
  },
});
