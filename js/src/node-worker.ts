/** The worker for embedded compressors, in Node. */

import { parentPort } from "node:worker_threads";

import "./node.js";
import { type Request, serve } from "./worker.js";

parentPort?.on("message", (request: Request) => {
  void serve(request).then((answer) => parentPort?.postMessage(answer));
});
