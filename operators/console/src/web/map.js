// A raster to pan and zoom, in its own pixels. At zoom 0, one of those is one of the screen.

import { div, messageOf, request } from "./common.js";
import { length } from "./units.js";

const TILE = 256;
/** The time that the console may spend on the first picture of a tile. */
const DRAFT_SECONDS = 0.07;

/** @typedef {import("./common.js").Query} Query */

/** @param {import("./view-state.js").Pixel} pixel */
export const centreOf = ([row, col]) => L.latLng(-row - 0.5, col + 0.5);

/** Paints a tile, and tells whether it is only a draft. @param {HTMLCanvasElement} canvas @param {Query} query @param {AbortSignal} signal */
async function paint(canvas, query, signal) {
  const response = await request("GET", "tile", query, undefined, signal);
  const picture = await createImageBitmap(await response.blob());
  canvas.getContext("2d")?.reset();
  canvas.getContext("2d")?.drawImage(picture, 0, 0);
  return response.headers.has("swathflow-draft");
}

/** A bar of a round length, for pixels that are so many metres wide if that is known. @param {import("leaflet").Map} map @param {number} [width] */
function scaleBar(map, width) {
  const bar = div("scale-bar");
  map.on("zoomend viewreset", () => {
    const perScreenPixel = (width ?? 1) / 2 ** map.getZoom();
    const power = 10 ** Math.floor(Math.log10(140 * perScreenPixel));
    const size = power * ([5, 2].find((factor) => factor * power <= 140 * perScreenPixel) ?? 1);
    bar.style.width = `${size / perScreenPixel}px`;
    bar.textContent = width ? length(size) : `${size} px`;
  });
  return Object.assign(new L.Control({ position: "bottomleft" }), { onAdd: () => bar });
}

/**
 * @param {HTMLElement} element @param {any} raster @param {number[]} at Any row, column and zoom to start at.
 * @param {AbortSignal} leaving
 */
export function rasterMap(element, { rows, cols, spacing }, [row = 0, col = 0, zoom], leaving) {
  const top = Math.max(0, Math.ceil(Math.log2(Math.max(rows, cols) / TILE)));
  const bounds = L.latLngBounds([-rows, 0], [0, cols]);
  const map = L.map(element, {
    crs: L.CRS.Simple,
    attributionControl: false,
    zoomSnap: 0.25,
    minZoom: -top - 1,
    maxZoom: 6,
    zoomAnimation: false,
    fadeAnimation: false,
    doubleClickZoom: false,
  });
  leaving.addEventListener("abort", () => map.remove());
  const [status, fault] = [div("note map-note"), div("fault map-note")];
  map.addControl(scaleBar(map, spacing?.[1]));
  map.addControl(Object.assign(new L.Control({ position: "topright" }), { onAdd: () => div("", fault, status) }));
  if (zoom === undefined) map.fitBounds(bounds, { padding: [8, 8] });
  else map.setView([-row, col], zoom);

  // Drafts are finished two at a time, so that a click is still answered at once.
  const lanes = [Promise.resolve(), Promise.resolve()];
  let [drafts, queued] = [0, 0];
  /** @param {number} more */
  function count(more) {
    drafts += more;
    status.textContent = drafts ? "A coarse view. Reading the rest…" : "";
  }

  /** @param {Query} query @param {number} zIndex */
  function tiles(query, zIndex) {
    const options = { bounds, zIndex, minZoom: -30, maxZoom: 30, minNativeZoom: -top, maxNativeZoom: 0 };
    /** @type {WeakMap<HTMLElement, AbortController>} */
    const loads = new WeakMap();
    /** @param {import("leaflet").Coords} place @param {import("leaflet").DoneCallback} done */
    function createTile({ x, y, z }, done) {
      const [canvas, load] = [
        Object.assign(document.createElement("canvas"), { width: TILE, height: TILE }),
        new AbortController(),
      ];
      const own = { ...query, level: -z, row: y, col: x };
      const report = (/** @type {unknown} */ error) =>
        void (load.signal.aborted || (fault.textContent = messageOf(error)));
      const finish = () => {
        const lane = queued++ % lanes.length;
        count(1);
        lanes[lane] = Promise.resolve(lanes[lane])
          .then(() => paint(canvas, own, load.signal))
          .catch(report)
          .then(() => void count(-1));
      };
      loads.set(canvas, load);
      paint(canvas, { ...own, seconds: DRAFT_SECONDS }, load.signal)
        .then((isDraft) => isDraft && finish(), report)
        .then(() => load.signal.aborted || done(undefined, canvas));
      return canvas;
    }
    const layer = Object.assign(L.gridLayer({ ...options, updateWhenZooming: false }), { createTile });
    return layer.on("tileunload", ({ tile }) => loads.get(tile)?.abort());
  }

  return {
    map,
    /** Makes a function that shows the tiles of a query, or none, at this height. @param {number} zIndex */
    slot(zIndex) {
      const group = L.layerGroup().addTo(map);
      let shown = "";
      return (/** @type {Query | false} */ query) => {
        if (shown === (shown = JSON.stringify(query))) return;
        fault.textContent = "";
        if (!query) return void group.clearLayers();
        // The last whole picture stays until the next is there, so that dates follow each other without a flash.
        for (const old of group.getLayers()) if (old instanceof L.GridLayer && old.isLoading()) group.removeLayer(old);
        const layer = tiles(query, zIndex);
        const dropOthers = () => group.eachLayer((old) => old === layer || group.removeLayer(old));
        group.addLayer(layer.once("load", dropOthers));
        if (!layer.isLoading()) dropOthers();
      };
    },
  };
}
