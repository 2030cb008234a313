/** Damaged data, or a compressor that is missing or has failed. The message names the cause. */
export class H5zwasmError extends Error {
  override name = "H5zwasmError";
}

export const messageOf = (error: unknown): string =>
  error instanceof Error ? error.message : String(error);

/** Runs `work`, and puts `context` in front of the message of its failure. */
export function within<T>(context: string, work: () => T): T {
  try {
    return work();
  } catch (cause) {
    throw new H5zwasmError(`${context}: ${messageOf(cause)}`, { cause });
  }
}
