/** What differs between browsers and Node. Each entry point brings its own. */

export interface Thread {
  post(message: unknown): void;
  end(): void;
}

export interface Platform {
  read(url: URL): Promise<Uint8Array>;
  /** For a compressor that is first needed inside h5wasm's read, which can't wait. */
  readNow(url: URL): Uint8Array;
  /** The folder of one of the package's files, where there is a file system. */
  folderOf?(url: URL): string;
  /** A worker starts no other. */
  startWorker?(onMessage: (message: unknown) => void, onError: (error: unknown) => void): Thread;
}

export let platform: Platform;

export function usePlatform(given: Platform): void {
  platform = given;
}
