// What the viewer shows, as it stands in the page's address.

import { address } from "./common.js";

/** @typedef {"path" | "date" | "band" | "style" | "range" | "borders" | "pixels" | "reference" | "line" | "at"} Key */
/** @typedef {[number, number]} Pixel */

/** @param {URLSearchParams} query */
export function viewState(query) {
  /** @type {Partial<Record<Key, string>>} */
  const values = Object.fromEntries(query);
  return {
    values,
    /** The numbers that have commas between them, or none if one is no number. @param {Key} key */
    numbers(key) {
      const all = values[key]?.split(",").map(Number) ?? [];
      return all.every(Number.isFinite) ? all : [];
    },
    /** The pixels that have semicolons between them. @param {Key} key @returns {Pixel[]} */
    pixels: (key) =>
      [...(values[key] ?? "").matchAll(/(\d+),(\d+)/g)].map(([, row, col]) => [Number(row), Number(col)]),
    /** An empty value removes its key. @param {Partial<Record<Key, string>>} changes */
    set(changes) {
      for (const [key, value] of Object.entries(changes)) values[/** @type {Key} */ (key)] = value || undefined;
      history.replaceState(null, "", address("#/view", values));
    },
  };
}
