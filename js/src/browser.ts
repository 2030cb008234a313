/** The entry point for browsers. */

import { read, readNow } from "./browser-files.js";
import { usePlatform } from "./platform.js";

export * from "./api.js";

usePlatform({
  read,
  readNow,
  startWorker(onMessage, onError) {
    const worker = new Worker(new URL("./browser-worker.js", import.meta.url), { type: "module" });
    worker.onmessage = (event) => {
      onMessage(event.data);
    };
    worker.onerror = (event) => {
      event.preventDefault();
      onError(event.message || "the page may not start a worker, or can't fetch its script");
    };
    return {
      post: (message) => {
        worker.postMessage(message);
      },
      end: () => {
        worker.terminate();
      },
    };
  },
});
