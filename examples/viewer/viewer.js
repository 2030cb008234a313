// The page. All that comes from a file goes in as text, and never as markup.

import { paint } from "./image.js";

/** @typedef {import("./worker.js").Entry} Entry */
/** @typedef {typeof import("./worker.js").calls} Calls */

const MAX_PIXELS = 2048;

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
const [chooser, flip] = /** @type {[HTMLInputElement, HTMLInputElement]} */ (
  ["file", "flip"].map(element)
);
const [rows, columns] = /** @type {[HTMLSelectElement, HTMLSelectElement]} */ (
  ["rows", "columns"].map(element)
);
const [image, scale] = /** @type {[HTMLCanvasElement, HTMLCanvasElement]} */ (
  ["image", "scale"].map(element)
);

/** @type {Worker | undefined} */
let worker;
let mayRunEmbedded = false;
/** The dataset that is shown, and the position along each of its axes. @type {[Entry, number[]] | undefined} */
let shown;
/** A drawing is under way, or under way and already out of date. @type {"idle" | "busy" | "stale"} */
let drawing = "idle";

/**
 * Once the worker is ended, no answer comes.
 * @template {keyof Calls} Name
 * @param {Name} name @param {Parameters<Calls[Name]>} given
 * @returns {Promise<Awaited<ReturnType<Calls[Name]>>>}
 */
function ask(name, ...given) {
  const [asked, { port1, port2 }] = [worker, new MessageChannel()];
  asked?.postMessage([name, ...given], [port2]);
  return new Promise((resolve, reject) => {
    port1.onmessage = ({ data }) => {
      port1.close();
      if (asked !== worker) return;
      if ("error" in data) reject(new Error(data.error));
      else resolve(data.result);
    };
  });
}

/** @param {string} [message] */
function complain(message = "") {
  element("problem").textContent = message;
  element("problem").hidden = !message;
  element("offer").hidden = mayRunEmbedded || !message.includes("readEmbedded");
  if (message.includes("readEmbedded"))
    element("problem").textContent = message.replace(/\. Give .*/, ".");
}

/** @param {unknown} error */
const messageOf = (error) => (error instanceof Error ? error.message : String(error));
/** @param {number} value */
const format = (value) => (Number.isNaN(value) ? "missing" : String(Number(value.toPrecision(6))));

/** @param {File} file */
async function open(file) {
  worker?.terminate();
  worker = new Worker(new URL("worker.js", import.meta.url), { type: "module" });
  worker.onerror = () => complain("The page can't start its worker.");
  [mayRunEmbedded, shown, drawing] = [false, undefined, "idle"];
  element("list").hidden = element("view").hidden = true;
  complain();
  let entries;
  try {
    entries = await ask("open", file);
  } catch (error) {
    return complain(`Can't open ${file.name}: ${messageOf(error)}.`);
  }
  element("name").textContent = file.name + (entries.length > 0 ? "" : " has no datasets");
  const table = /** @type {HTMLTableSectionElement} */ (element("datasets"));
  table.replaceChildren();
  const listed = entries.map((entry) => ({ entry, row: addRow(table, entry) }));
  element("list").hidden = false;
  table.querySelector("button")?.click();
  // One at a time, so that an image need not wait for them all.
  for (const { entry, row } of listed) {
    const cells = await ask("describe", entry.path).catch((error) => [messageOf(error), "", ""]);
    for (const text of cells) row.insertCell().textContent = text;
  }
}

/** @param {HTMLTableSectionElement} table @param {Entry} entry */
function addRow(table, entry) {
  const row = table.appendChild(document.createElement("tr"));
  const name = document.createElement(entry.isImage ? "button" : "span");
  name.textContent = entry.path;
  row.insertCell().append(name);
  for (const text of [entry.type, entry.shape.join(" × ") || "scalar"])
    row.insertCell().textContent = text;
  if (!entry.isImage) return row;
  name.onclick = () => {
    table.querySelector("[aria-current]")?.removeAttribute("aria-current");
    row.ariaCurrent = "true";
    show(entry);
  };
  return row;
}

/** @param {Entry} entry */
function show(entry) {
  shown = [entry, entry.shape.map(() => 0)];
  element("title").textContent = entry.path;
  element("units").textContent = entry.units;
  for (const [select, fromEnd] of /** @type {const} */ ([
    [rows, 2],
    [columns, 1],
  ])) {
    select.replaceChildren(...entry.axes.map((name) => new Option(name)));
    select.selectedIndex = entry.axes.length - fromEnd;
  }
  element("figure").hidden = true;
  element("view").hidden = false;
  addSliders();
}

function addSliders() {
  if (!shown) return;
  const [{ axes, shape }, position] = shown;
  const sliders = axes.flatMap((name, axis) => {
    if (axis === rows.selectedIndex || axis === columns.selectedIndex) return [];
    const [label, input, output] = [
      document.createElement("label"),
      document.createElement("input"),
      document.createElement("output"),
    ];
    Object.assign(input, { type: "range", max: (shape[axis] ?? 1) - 1, value: position[axis] });
    output.value = input.value;
    input.oninput = () => {
      [position[axis], output.value] = [input.valueAsNumber, input.value];
      void redraw();
    };
    label.append(name, input, output);
    return label;
  });
  element("sliders").replaceChildren(...sliders);
  void redraw();
}

/** Draws the latest choice, and skips those that came while the worker was busy. */
async function redraw() {
  if (drawing !== "idle") return void (drawing = "stale");
  element("figure").ariaBusy = "true";
  do {
    drawing = "busy";
    try {
      if (shown) await draw(...shown);
      complain();
    } catch (error) {
      element("figure").hidden = true;
      complain(messageOf(error));
    }
  } while (drawing !== "busy");
  drawing = "idle";
  element("figure").ariaBusy = null;
}

/** @param {Entry} entry @param {number[]} position */
async function draw({ path, shape }, position) {
  const [down, across, isFlipped] = [rows.selectedIndex, columns.selectedIndex, flip.checked];
  const steps = shape.map((extent) => Math.ceil(extent / MAX_PIXELS));
  const ranges = shape.map((extent, axis) => {
    const [isShown, at] = [axis === down || axis === across, position[axis] ?? 0];
    return /** @type {[number, number, number]} */ (
      isShown ? [0, extent, steps[axis]] : [at, at + 1, 1]
    );
  });
  const values = await ask("read", path, ranges, mayRunEmbedded);
  if (path !== shown?.[0].path) return;

  const [[height = 1, rowStep = 1], [width = 1, columnStep = 1]] =
    /** @type {[number[], number[]]} */ (
      [down, across].map((axis) => [
        Math.ceil((shape[axis] ?? 1) / (steps[axis] ?? 1)),
        steps[axis],
      ])
    );
  /** @param {number} y */
  const rowAt = (y) => (isFlipped ? height - 1 - y : y);
  /** @param {number} y @param {number} x */
  const valueAt = (y, x) =>
    values[down < across ? rowAt(y) * width + x : x * height + rowAt(y)] ?? NaN;
  Object.assign(image, { width, height });
  const [low, high] = paint(image, valueAt) ?? [NaN, NaN];
  // A very thin slice is stretched, so that it can be seen.
  const aspect = Math.min(8, Math.max(1 / 4, (width * columnStep) / (height * rowStep)));
  Object.assign(image.style, {
    aspectRatio: String(aspect),
    width: `min(100%, ${String(68 * aspect)}vh)`,
  });
  [element("low").textContent, element("high").textContent] = [format(low), format(high)];
  element("value").textContent = "";
  element("figure").hidden = false;
  image.onpointermove = ({ offsetX, offsetY }) => {
    const y = Math.min(
      height - 1,
      Math.floor((Math.max(offsetY, 0) / image.clientHeight) * height),
    );
    const x = Math.min(width - 1, Math.floor((Math.max(offsetX, 0) / image.clientWidth) * width));
    const place = [rowAt(y) * rowStep, x * columnStep].join(", ");
    element("value").textContent = `[${place}] ${format(valueAt(y, x))}`;
  };
}

paint(scale, (_, column) => column);
for (const [changed, other] of /** @type {const} */ ([
  [rows, columns],
  [columns, rows],
])) {
  changed.onchange = () => {
    const last = other.length - 1;
    if (other.selectedIndex === changed.selectedIndex)
      other.selectedIndex = changed.selectedIndex === last ? last - 1 : last;
    addSliders();
  };
}
flip.onchange = redraw;
element("allow").onclick = () => {
  mayRunEmbedded = true;
  element("offer").hidden = true;
  void redraw();
};
chooser.onchange = () => {
  if (chooser.files?.[0]) void open(chooser.files[0]);
  // So that the same file can be chosen again.
  chooser.value = "";
};
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => {
  event.preventDefault();
  if (event.dataTransfer?.files[0]) void open(event.dataTransfer.files[0]);
};
