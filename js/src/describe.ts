/** What a dataset's compression is, promises and saves. No compressor runs for this. */

import { wordBytes } from "./bytes.js";
import { isAvailable } from "./catalog.js";
import { type Decode, decodingWith } from "./filter.js";
import { type Dataset, FILTER_ID, type Range } from "./h5wasm.js";
import { reader } from "./reader.js";

/** gzip, shuffle, Fletcher32, szip and N-bit. */
const LOSSLESS = [1, 2, 3, 4, 5];
const MAX_MEASURED_CHUNKS = 256;
const MAX_MEASURED_BYTES = 256 << 20;

export interface Description {
  spec: string;
  /** In the words of `h5zwasm inspect`: "exact", a bound in physical units, "unstated" or "unknown". */
  guarantee: string;
  /** The compressors in the spec that are neither stock ones nor added. */
  missing: string[];
  /** The bytes of the values over those that are stored, if there are any and they can be found. */
  ratio?: number;
  /** Whether the ratio comes from only some of the chunks. */
  isEstimate: boolean;
}

/** h5wasm doesn't tell stored sizes. So this reads one value from each chunk, and decodes none. */
function measure(dataset: Dataset, length: number): Pick<Description, "ratio" | "isEstimate"> {
  const { chunks, shape, size, total_size } = dataset.metadata;
  if (!chunks || !shape || total_size === 0 || length === 0) return { isEstimate: false };
  const product = (numbers: number[]): number => numbers.reduce((a, b) => a * b, 1);
  const grid = shape.map((extent, axis) => Math.ceil(extent / (chunks[axis] ?? 1)));
  const [counts, steps] = [[...grid], [...chunks]];
  const most = Math.max(1, Math.min(MAX_MEASURED_CHUNKS, MAX_MEASURED_BYTES / length));
  while (product(counts) > most) {
    const axis = counts.indexOf(Math.max(...counts));
    [counts[axis], steps[axis]] = [Math.ceil((counts[axis] ?? 1) / 2), 2 * (steps[axis] ?? 1)];
  }

  let [found, storedBytes] = [0, 0];
  const zeros = new Uint8Array(length);
  const count: Decode = (_cdValues, stored, take) => {
    [found, storedBytes] = [found + 1, storedBytes + stored.length];
    take(zeros);
    return false;
  };
  const ranges = shape.map((extent, axis): Range => [0, extent, steps[axis] ?? 1]);
  try {
    decodingWith(count, () => dataset.slice(ranges));
  } catch {
    // h5wasm refuses some types once it has read them, and other filters may refuse the zeros.
    if (found < product(counts)) return { isEstimate: false };
  }
  // The chunks at the edges reach beyond the values.
  const bytes = (found * size * total_size) / product(grid);
  return {
    ratio: found > 0 ? bytes / storedBytes : undefined,
    isEstimate: product(counts) < product(grid),
  };
}

/** Describes one of h5wasm's datasets, unless it doesn't use h5zwasm. */
export function describe(dataset: Dataset): Description | undefined {
  if (!(dataset as Partial<Dataset> | null)?.filters) {
    throw new TypeError("describe takes one of h5wasm's datasets");
  }
  const ours = dataset.filters.find(({ id }) => id === FILTER_ID);
  if (!ours) return undefined;
  const cdValues = wordBytes(ours.cd_values);
  const { spec, compressors, length } = reader().parameters(cdValues);
  const { attrs } = dataset;
  const packing = ["scale_factor", "add_offset"].map((name) =>
    String((attrs[name]?.value as number | undefined) ?? ""),
  );
  const isAlone = dataset.filters.every(({ id }) => id === FILTER_ID || LOSSLESS.includes(id));
  const [guarantee = "unknown"] = !isAlone ? [] : reader().texts("promise", [cdValues, ...packing]);
  const missing = [...new Set(compressors)].filter((name) => !isAvailable(name));
  return { spec, guarantee, missing, ...measure(dataset, length) };
}
