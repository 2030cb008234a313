/** Fetching the package's own files in a browser. */

import { H5zwasmError, within } from "./error.js";

const refusal = (url: URL, status: number): H5zwasmError =>
  new H5zwasmError(`can't fetch ${url.href}: the server answers ${String(status)}`);

export async function read(url: URL): Promise<Uint8Array> {
  const response = await fetch(url);
  if (!response.ok) throw refusal(url, response.status);
  return new Uint8Array(await response.arrayBuffer());
}

export function readNow(url: URL): Uint8Array {
  const request = new XMLHttpRequest();
  request.open("GET", url, false);
  // A page may wait only for text. This character set has each byte in a character's low bits.
  request.overrideMimeType("text/plain; charset=x-user-defined");
  within(`can't fetch ${url.href}`, () => {
    request.send();
  });
  if (request.status !== 200) throw refusal(url, request.status);
  const text = request.responseText;
  return new Uint8Array(text.length).map((_, index) => text.charCodeAt(index));
}
