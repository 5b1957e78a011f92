// Decodes and compares screenshots. Unlike the DOM, pixels can't be misreported by the page's own code.
import { inflateSync } from "node:zlib";

/** Reads the PNGs that Chromium writes: 8 bits, RGB or RGBA, not interlaced. */
export function decode(png) {
  const width = png.readUInt32BE(16), height = png.readUInt32BE(20), step = png[25] === 6 ? 4 : 3;
  const parts = [];
  for (let at = 8; at < png.length; at += png.readUInt32BE(at) + 12) {
    if (png.toString("latin1", at + 4, at + 8) === "IDAT") parts.push(png.subarray(at + 8, at + 8 + png.readUInt32BE(at)));
  }
  const packed = inflateSync(Buffer.concat(parts)), row = width * step, data = new Uint8Array(row * height);
  for (let y = 0; y < height; y++) {
    const from = y * (row + 1) + 1, filter = packed[from - 1];
    for (let x = 0, i = y * row; x < row; x++, i++) {
      const left = x < step ? 0 : data[i - step], up = y ? data[i - row] : 0;
      let guess = filter === 1 ? left : filter === 2 ? up : filter === 3 ? (left + up) >> 1 : 0;
      if (filter === 4) {
        const corner = y && x >= step ? data[i - row - step] : 0;
        const a = Math.abs(up - corner), b = Math.abs(left - corner), c = Math.abs(left + up - 2 * corner);
        guess = a <= b && a <= c ? left : b <= c ? up : corner;
      }
      data[i] = packed[from + x] + guess;
    }
  }
  return { width, height, step, data };
}

const apart = (a, i, b, j) =>
  Math.max(Math.abs(a[i] - b[j]), Math.abs(a[i + 1] - b[j + 1]), Math.abs(a[i + 2] - b[j + 2]));

/** How many pixels differ by more than `levels`, outside the box `except`. */
export function changed(before, after, levels, except) {
  let count = 0;
  for (let y = 0, n = 0; y < after.height; y++) {
    for (let x = 0; x < after.width; x++, n++) {
      if (apart(before.data, n * before.step, after.data, n * after.step) <= levels) continue;
      if (!(except && x >= except.left && x <= except.right && y >= except.top && y <= except.bottom)) count++;
    }
  }
  return count;
}

/** How many pixels stand out from their surroundings. A flat colour or a wide gradient has none. */
export function edges({ width, height, step, data }) {
  const reach = 6;
  let count = 0;
  for (let y = reach; y < height; y++) {
    for (let x = reach, i = (y * width + x) * step; x < width; x++, i += step) {
      if (apart(data, i, data, i - reach * step) > 16 || apart(data, i, data, i - reach * width * step) > 16) count++;
    }
  }
  return count;
}
