// Pans and zooms a raster, in its own pixels, and plots the time series of a pixel.

import { address, attempt, card, div, factList, fill, get, h, link, trail } from "./common.js";

import { choice, field } from "./forms.js";

const TILE = 256;

/** Ground moves by millimetres. @param {string | null} units @returns {[number, string]} */
function shownIn(units) {
  return units === "m" || units === "m/yr" ? [1000, `m${units}`] : [1, units ?? ""];
}

/** @param {number} value */
const rounded = (value) => String(Number(value.toPrecision(3)));

/** @param {any} raster @param {import("./common.js").Query} query */
function tiles(raster, query) {
  const top = Math.max(0, Math.ceil(Math.log2(Math.max(raster.rows, raster.cols) / TILE)));
  // At zoom 0 a pixel of the raster is one of the screen.
  const bounds = L.latLngBounds([-raster.rows, 0], [0, raster.cols]);
  const layer = L.tileLayer("", {
    bounds,
    minZoom: -30,
    maxZoom: 30,
    minNativeZoom: -top,
    maxNativeZoom: 0,
    updateWhenZooming: false,
  });
  layer.getTileUrl = ({ x, y, z }) => address("/api/tile", { ...query, level: -z, row: y, col: x });
  return { layer, bounds, top };
}

/** @param {any} raster @param {number[]} range */
function colourBar(raster, [low = 0, high = 0]) {
  const [factor, units] = shownIn(raster.units);
  const bar = div("scale");
  const stops = raster.colours.map((/** @type {number[]} */ colour) => `rgb(${colour.slice(0, 3)})`);
  bar.style.background = `linear-gradient(to right, ${stops})`;
  const labels = [rounded(low * factor), `${rounded(((low + high) / 2) * factor)} ${units}`, rounded(high * factor)];
  return div("", bar, div("ticks", ...labels.map((label) => h("span", {}, label))));
}

/** @param {HTMLElement} holder @param {{time: string, value: number | null}[]} series @param {string | null} given */
function plot(holder, series, given) {
  const [factor, units] = shownIn(given);
  const times = series.map(({ time }) => Date.parse(time) / 1000);
  const values = series.map(({ value }) => (value === null ? null : value * factor));
  const day = (/** @type {number} */ time) => new Date(time * 1000).toISOString().slice(0, 10);
  /** @type {import("uplot").Options} */
  const options = {
    width: holder.clientWidth,
    height: 215,
    tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "UTC"),
    axes: [
      { space: 80, size: 30, values: (_, ticks) => ticks.map(day) },
      { label: units, size: 42, labelSize: 16 },
    ],
    series: [
      { label: "date", value: (_, time) => (time === null ? "" : day(time)) },
      {
        label: units,
        stroke: "#1769aa",
        points: { show: true, size: 5, fill: "#1769aa" },
        value: (_, value) => (value === null ? "" : rounded(value)),
      },
    ],
  };
  return new uPlot(options, [times, values], holder);
}

/** @param {import("./common.js").Page} page */
export async function viewer(page) {
  const path = page.query.get("path") ?? "";
  let raster = await get("raster", { path });
  /** @type {string[]} */
  const others = raster.sign ? [] : await get("labels", { path });
  const [canvas, legend, picked] = [div("card flush map"), div("card"), div("card")];
  const facts = factList([
    ["Holds", raster.description],
    ["Size", `${raster.rows} x ${raster.cols}, ${raster.type}`],
    ["Bands", raster.bands > 1 && String(raster.bands)],
    ["Sign", raster.sign],
    ["Map", raster.crs],
    ["Reference", raster.reference && `the black dot, at ${raster.reference}`],
  ]);
  const coarse =
    raster.coarse &&
    h(
      "p",
      { className: "note small" },
      "From afar this shows a sample of its blocks. Zoom in, or add overviews with gdaladdo.",
    );
  fill(
    page.root,
    div("bar", trail(path), raster.mapped && link("view", { path: raster.mapped }, "On the map", "button")),
    div("columns", canvas, div("pile", legend, picked, card("Raster", facts, coarse))),
  );
  fill(picked, h("h2", {}, "Pixel"), div("soft", "Click the map for a pixel's value and its time series."));

  const map = L.map(canvas, {
    crs: L.CRS.Simple,
    attributionControl: false,
    zoomSnap: 0.25,
    maxZoom: 6,
    zoomAnimation: false,
  });
  page.signal.addEventListener("abort", () => map.remove());
  const { bounds, top } = tiles(raster, {});
  map.setMinZoom(-top - 1).fitBounds(bounds, { padding: [8, 8] });
  const [image, outlines] = [L.layerGroup().addTo(map), L.layerGroup().addTo(map)];
  const centre = (/** @type {number} */ row, /** @type {number} */ col) => L.latLng(-row - 0.5, col + 0.5);
  if (raster.reference) {
    const [row, col] = raster.reference.split(",").map(Number);
    L.circleMarker(centre(row, col), { radius: 4, color: "#000", fillOpacity: 1 })
      .bindTooltip("reference pixel")
      .addTo(map);
  }

  let [band, borders] = [raster.band, ""];
  function draw() {
    const [low, high] = raster.range;
    const [factor] = shownIn(raster.units);
    image.clearLayers().addLayer(tiles(raster, { path, style: raster.style, band, low, high }).layer);
    const restyle = async (/** @type {string} */ style) => {
      raster = await get("raster", { path, style, band });
      draw();
    };
    const limit = (/** @type {string} */ label, /** @type {number} */ end) => {
      const input = h("input", { type: "number", step: "any", value: rounded(raster.range[end] * factor) });
      input.onchange = () => {
        if (input.value) raster.range[end] = input.valueAsNumber / factor;
        draw();
      };
      return field(label, input);
    };
    const hasRange = !["phase", "labels"].includes(raster.style);
    const bands = Array.from({ length: raster.bands }, (_, at) => String(at + 1));
    const chooseBand = (/** @type {string} */ chosen) => (
      (band = Number(chosen)),
      attempt(() => restyle(raster.style))
    );

    fill(
      legend,
      raster.colours.length > 0 && colourBar(raster, raster.range),
      div(
        "fields",
        field(
          "Colours",
          choice(raster.styles, raster.style, (style) => attempt(() => restyle(style))),
        ),
        raster.bands > 1 && raster.style !== "colour" && field("Band", choice(bands, String(band), chooseBand)),
        others.length > 0 &&
          field(
            "Segment borders",
            choice(["", ...others], borders, (name) => attempt(() => outline(name))),
          ),
      ),
      hasRange && div("fields", limit("From", 0), limit("To", 1)),
    );
  }

  /** @param {string} name */
  function outline(name) {
    outlines.clearLayers();
    if (!(borders = name)) return;

    outlines.addLayer(tiles(raster, { path: name, style: "borders", low: 0, high: 1 }).layer.setZIndex(2));
  }

  const marker = L.circleMarker([0, 0], { radius: 7, color: "#000", weight: 2, fill: false, interactive: false });
  /** @type {import("uplot") | undefined} */
  let chart;
  /** @param {number} row @param {number} col */
  async function pick(row, col) {
    if (row < 0 || col < 0 || row >= raster.rows || col >= raster.cols) return;
    const { value, bands, place, series, units } = await get("pixel", { path, row, col, band, style: raster.style });
    const [factor, unit] = shownIn(raster.units);
    const holder = div("series");
    const shown = (/** @type {number | null} */ it) =>
      it === null ? "no data" : String(Number((it * factor).toPrecision(Number.isInteger(it) ? 10 : 4)));
    marker.setLatLng(centre(row, col)).addTo(map);
    chart?.destroy();
    fill(
      picked,
      h("h2", {}, `Row ${row}, column ${col}`),
      h(
        "strong",
        { id: "value" },
        raster.bands > 1 && `band ${band}: `,
        value === null ? shown(value) : `${shown(value)} ${unit}`,
      ),
      bands.length > 1 && div("small", `All bands: ${bands.map(shown).join(", ")}`),
      place && div("small soft", `longitude ${place[0].toFixed(5)}, latitude ${place[1].toFixed(5)}`),
      holder,
    );
    chart = series.some((/** @type {any} */ it) => it.value !== null) ? plot(holder, series, units) : undefined;
  }

  map.on("click", ({ latlng }) => attempt(() => pick(Math.floor(-latlng.lat), Math.floor(latlng.lng))));
  draw();
}
