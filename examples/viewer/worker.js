// Reads one file, off the page's thread. A new file gets a new worker.

/**
 * @typedef {object} Entry
 * @property {string} path
 * @property {string} type
 * @property {number[]} shape
 * @property {boolean} isImage Whether it has 2-D slices of numbers.
 * @property {string[]} axes
 * @property {string} units
 */

// A worker knows no import map, so these are paths.
const folder = "./node_modules";
const libraries = (async () => {
  /** @type {typeof import("h5wasm")} */
  const h5wasm = await import(`${folder}/h5wasm/dist/esm/hdf5_hl.js`);
  /** @type {typeof import("h5zwasm")} */
  const h5zwasm = await import(`${folder}/h5zwasm/lib/browser.js`);
  await h5zwasm.register(h5wasm);
  return { h5wasm, h5zwasm, module: await h5wasm.ready };
})();

/** HDF5's classes of types, by their numbers. */
const CLASSES =
  "integer float time string bits opaque compound reference enum sequence array".split(" ");
/** What netCDF puts where no float was written. */
const NETCDF_FILL = 9.969209968386869e36;
const FILTERS = new Map([
  [1, "gzip"],
  [2, "shuffle"],
  [3, "fletcher32"],
  [4, "szip"],
  [5, "nbit"],
]);

/** @type {import("h5wasm").File} */
let file;

/** @param {string} path */
const datasetAt = (path) => /** @type {import("h5wasm").Dataset} */ (file.get(path));

/** @param {import("h5wasm").Dataset} dataset @param {string} name @returns {number[]} */
function numbersOf(dataset, name) {
  const value = dataset.attrs[name]?.value ?? [];
  return typeof value === "object"
    ? Array.from(/** @type {number[]} */ (value), Number)
    : [Number(value)];
}

/** @param {import("h5wasm").Dataset} dataset @returns {Entry} */
function entryOf(dataset) {
  const { type, size, signed, shape: given, total_size } = dataset.metadata;
  const [shape, isNumber] = [given ?? [], type <= 1];
  const letter = type === 1 ? "f" : signed ? "i" : "u";
  const isImage = isNumber && shape.length > 1 && total_size > 0;
  /** @param {number} axis */
  const scaleOf = (axis) => isImage && dataset.get_attached_scales(axis)[0]?.split("/").at(-1);
  return {
    path: dataset.path,
    type: isNumber ? letter + String(8 * size) : (CLASSES[type] ?? "other"),
    shape,
    isImage,
    axes: shape.map((_, axis) => scaleOf(axis) || `axis ${String(axis)}`),
    units: String(dataset.attrs.units?.value ?? ""),
  };
}

/** Throws what keeps a file from opening. @param {File} given @param {unknown} error */
async function explain(given, error) {
  if (given.size === 0) throw new Error("it is empty");
  if ((await given.slice(0, 3).text()) === "CDF") {
    throw new Error("it is a netCDF-3 file. Convert it with `nccopy -k nc4`");
  }
  // The last entry of HDF5's stack of errors is the cause.
  const cause = [...String(error).matchAll(/\(\): (.+)/g)].at(-1)?.[1] ?? String(error);
  if (cause.includes("signature not found")) throw new Error("it is not an HDF5 or netCDF-4 file");
  throw new Error(
    cause.startsWith("truncated") ? `it is cut short (${cause})` : `it is damaged (${cause})`,
  );
}

export const calls = {
  /** @param {File} given @returns {Promise<Entry[]>} */
  async open(given) {
    const { h5wasm, module } = await libraries;
    const { WORKERFS } = /** @type {any} */ (module.FS).filesystems;
    module.FS.mkdir("/given");
    module.FS.mount(WORKERFS, { blobs: [{ name: "file", data: given }] }, "/given");
    let paths = /** @type {string[]} */ ([]);
    module.activate_throwing_error_handler();
    try {
      file = new h5wasm.File("/given/file", "r");
      paths = file.paths().filter((path) => !/^_h5zwasm(\/|$)/.test(path));
    } catch (error) {
      await explain(given, error);
    }
    module.deactivate_throwing_error_handler();
    return paths.flatMap((path) => {
      try {
        const found = file.get(path);
        if (!(found instanceof h5wasm.Dataset)) return [];
        return String(found.attrs.NAME?.value).startsWith("This is a netCDF dimension but not")
          ? []
          : entryOf(found);
      } catch {
        return {
          path: `/${path}`,
          type: "damaged",
          shape: [],
          isImage: false,
          axes: [],
          units: "",
        };
      }
    });
  },

  /** The cells for the spec, the guarantee and the ratio. @param {string} path */
  async describe(path) {
    const { h5zwasm } = await libraries;
    const dataset = datasetAt(path);
    const found = h5zwasm.describe(dataset);
    if (found) {
      const ratio = found.ratio?.toFixed(2) ?? "–";
      return [found.spec, found.guarantee, found.isEstimate && found.ratio ? `≈ ${ratio}` : ratio];
    }
    const { filters } = dataset;
    const names = filters.map(({ id }) => FILTERS.get(id) ?? `filter ${String(id)}`).join(" + ");
    const isExact =
      !dataset.metadata.virtual_sources?.length && filters.every(({ id }) => FILTERS.has(id));
    return [names || "–", isExact ? "exact" : "unknown", "–"];
  },

  /**
   * The physical values of a part, with NaN for those that are missing.
   * @param {string} path @param {[number, number, number][]} ranges @param {boolean} mayRunEmbedded
   */
  async read(path, ranges, mayRunEmbedded) {
    const { h5zwasm } = await libraries;
    const dataset = datasetAt(path);
    const stored = mayRunEmbedded
      ? await h5zwasm.readEmbedded(dataset, { ranges })
      : dataset.slice(ranges);
    const [[scale = 1], [offset = 0]] = [
      numbersOf(dataset, "scale_factor"),
      numbersOf(dataset, "add_offset"),
    ];
    const round = stored instanceof Float32Array ? Math.fround : Number;
    const marks = ["_FillValue", "missing_value"]
      .flatMap((name) => numbersOf(dataset, name))
      .map(round);
    if (dataset.metadata.type === 1) marks.push(round(NETCDF_FILL));
    // netCDF-3 has no unsigned types, and so says this instead.
    const wrap = dataset.attrs._Unsigned?.value === "true" ? 256 ** dataset.metadata.size : 0;
    return Float64Array.from(/** @type {ArrayLike<number>} */ (stored), (given) => {
      const value = Number(given);
      return marks.includes(value) || !Number.isFinite(value)
        ? NaN
        : (value < 0 ? value + wrap : value) * scale + offset;
    });
  },
};

/** @param {MessageEvent<[keyof calls, ...unknown[]]>} event */
onmessage = async ({ data: [name, ...given], ports: [port] }) => {
  try {
    port?.postMessage({ result: await /** @type {Function} */ (calls[name])(...given) });
  } catch (error) {
    port?.postMessage({ error: error instanceof Error ? error.message : String(error) });
  }
};
