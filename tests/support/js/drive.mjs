// Runs the case in the working folder's case.js, and prints its result as JSON:
// drive.mjs node | browser | viewer
import { createReadStream, existsSync } from "node:fs";
import { createServer } from "node:http";
import { createRequire } from "node:module";
import { extname, join } from "node:path";
import { pathToFileURL } from "node:url";

const POLICY = "default-src 'self'; script-src 'self' 'wasm-unsafe-eval'; img-src data:";
const TYPES = {
  ".html": "text/html",
  ".js": "text/javascript",
  ".css": "text/css",
  ".wasm": "application/wasm",
};

const [where, site] = process.argv.slice(2);
const requests = [];

/** Serves the working folder, and behind it the folder in which the packages are installed. */
function serve(request, response) {
  const name = decodeURIComponent(new URL(request.url, "http://127.0.0.1").pathname);
  requests.push(`${request.method} ${name}`);
  const path = [join(".", name), join(site, name)].find(existsSync);
  const headers = {
    "Content-Security-Policy": POLICY,
    "Content-Type": TYPES[extname(name)] ?? "application/octet-stream",
  };
  response.writeHead(path ? 200 : 404, headers);
  if (path) createReadStream(path).pipe(response);
  else response.end();
}

async function inChromium(use) {
  const { chromium } = createRequire(new URL("../../../js/", import.meta.url))("playwright-core");
  const server = createServer(serve).listen(0, "127.0.0.1");
  const browser = await chromium.launch({
    executablePath: process.env.CHROMIUM,
    args: ["--disable-gpu"],
  });
  try {
    const page = await browser.newPage({ viewport: { width: 1400, height: 800 } });
    page.on("console", (message) => console.error(message.text()));
    page.on("pageerror", (error) => {
      console.error(error);
      process.exitCode = 1;
    });
    return await use(page, `http://127.0.0.1:${server.address().port}`);
  } finally {
    await browser.close();
    server.close();
  }
}

const load = async () => (await import(pathToFileURL("case.js"))).default;
const ways = {
  node: async () => (await load())(),
  browser: () =>
    inChromium(async (page, origin) => {
      await page.goto(`${origin}/blank.html`);
      return page.evaluate(async () => (await import("/case.js")).default());
    }),
  viewer: () =>
    inChromium(async (page, origin) => {
      await page.goto(`${origin}/index.html`);
      return (await load())(page);
    }),
};
console.log(JSON.stringify({ result: (await ways[where]()) ?? null, requests }));
