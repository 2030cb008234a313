/** What this package uses of h5wasm. It imports none of that, so that any copy will do. */

export const FILTER_ID = 42617;

export interface Metadata {
  chunks: number[] | null;
  littleEndian: boolean;
  shape: number[] | null;
  signed: boolean;
  size: number;
  total_size: number;
  type: number;
}

export interface Filter {
  id: number;
  cd_values: number[];
}

export type Range =
  | []
  | [number | null]
  | [number | null, number | null]
  | [number | null, number | null, number | null];

/** h5wasm's class of the same name. */
export interface Dataset<Value = unknown> {
  readonly attrs: Record<string, { readonly value: unknown } | undefined>;
  readonly filters: Filter[];
  readonly metadata: Metadata;
  readonly parent: Group;
  readonly path: string;
  readonly value: Value;
  slice(ranges: Range[]): Value;
}

export interface Group {
  get(path: string): unknown;
  keys(): string[];
}

export type Transfer = (...given: unknown[]) => number;

/** Emscripten's object, which h5wasm's `ready` gives. */
export interface Module {
  FS: {
    analyzePath(path: string): { exists: boolean };
    createStream(stream: object, descriptor: number): unknown;
    mkdirTree(path: string): void;
    writeFile(path: string, bytes: Uint8Array): void;
  };
  HEAPU8: Uint8Array;
  _free(start: number): void;
  _malloc(size: number): number;
  get_dataset_data: Transfer;
  get_dataset_filters(file: unknown, path: string): Filter[];
  get_dataset_metadata(file: unknown, path: string): Metadata;
  get_region_data: Transfer;
  insert_plugin_search_path(folder: string, index: number): number;
  resize_dataset: Transfer;
  set_dataset_data: Transfer;
}
