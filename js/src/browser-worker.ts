/** The worker for embedded compressors, in a browser. */

import { read, readNow } from "./browser-files.js";
import { usePlatform } from "./platform.js";
import { type Request, serve } from "./worker.js";

// Bundlers refuse a worker that names itself, as it would by way of browser.js.
usePlatform({ read, readNow });

onmessage = async (event: MessageEvent<Request>) => {
  postMessage(await serve(event.data));
};
