// Draws values in the colours of a scale.

/** From dark blue to yellow, ever lighter, so that it also reads in grey. */
const STOPS = [
  [40, 20, 90],
  [50, 85, 145],
  [35, 145, 140],
  [110, 200, 90],
  [250, 230, 60],
];
const LEVELS = 256;

const COLOURS = Array.from({ length: LEVELS }, (_, level) => {
  const place = (level / LEVELS) * (STOPS.length - 1);
  const [from = [], to = []] = STOPS.slice(Math.floor(place));
  return [...from.map((part, at) => part + ((to[at] ?? part) - part) * (place % 1)), 255];
});

/**
 * Paints one pixel for each value, and leaves NaN blank. It returns the ends of the scale.
 * @param {HTMLCanvasElement} canvas
 * @param {(row: number, column: number) => number} valueAt
 * @returns {[number, number] | undefined}
 */
export function paint(canvas, valueAt) {
  const { width, height } = canvas;
  const values = new Float64Array(width * height).map((_, at) =>
    valueAt(Math.floor(at / width), at % width),
  );
  let [low, high] = [Infinity, -Infinity];
  for (const value of values) {
    if (value < low) low = value;
    if (value > high) high = value;
  }
  const image = new ImageData(width, height);
  values.forEach((value, at) => {
    // Halves can't overflow.
    const part = high > low ? (value / 2 - low / 2) / (high / 2 - low / 2) : 0.5;
    if (!Number.isNaN(value))
      image.data.set(COLOURS[Math.round(part * (LEVELS - 1))] ?? [], 4 * at);
  });
  canvas.getContext("2d")?.putImageData(image, 0, 0);
  return low <= high ? [low, high] : undefined;
}
