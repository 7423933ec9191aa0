// The viewer's page: a raster, and what a click on it asks for.

import { COLOURS, plotProfile, plotSeries } from "./charts.js";
import {
  address,
  attempt,
  button,
  card,
  div,
  factList,
  fill,
  follow,
  get,
  h,
  link,
  panel,
  trail,
  update,
} from "./common.js";
import { legendOf } from "./legend.js";
import { centreOf, rasterMap } from "./map.js";
import { rounded, shownIn } from "./units.js";
import { viewState } from "./view-state.js";
import { begin } from "./workflows.js";

/** @typedef {import("./view-state.js").Pixel} Pixel */

/** What a click does with each tool. */
const TOOLS = {
  Inspect: "Click the map for a pixel's value and its time series.",
  Compare: "Click to add a pixel to the chart, or on one that is there to take it away.",
  Reference: "Click the pixel that all motion is to be relative to.",
  Profile: "Click the two ends of a line.",
};

/** @param {any} raster @param {string} [reference] */
const factsOf = (raster, reference = raster.reference) =>
  factList([
    ["Holds", raster.description],
    ["Classes", raster.classes],
    ["Size", `${raster.rows} x ${raster.cols}, ${raster.type}`],
    ["Bands", raster.bands > 1 && String(raster.bands)],
    ["Sign", raster.sign],
    ["Map", raster.crs],
    ["Reference", reference && `the black dot, at ${reference}`],
    ["No data", "the chequered ground"],
  ]);

/** @param {HTMLElement} element @param {any} pixel @param {import("./common.js").Query} query @param {any} raster */
function drawPixel(element, { value, bands, place }, { row, col }, raster) {
  const [factor, unit] = shownIn(raster.units, raster.range);
  const shown = (/** @type {number | null} */ it) =>
    it === null ? "no data" : rounded(it * factor, Number.isInteger(it) ? 10 : 4);
  const band = raster.bands > 1 && `band ${raster.band}: `;
  fill(
    element,
    h("h2", {}, `Row ${row}, column ${col}`),
    h("strong", { id: "value" }, band, value === null ? shown(value) : `${shown(value)} ${unit}`),
    bands.length > 1 && div("small", `All bands: ${bands.map(shown).join(", ")}`),
    place && div("small soft", `longitude ${place[0].toFixed(5)}, latitude ${place[1].toFixed(5)}`),
  );
}

/** @param {import("./common.js").Page} page */
export async function viewer(page) {
  const state = viewState(page.query);
  const { path = "" } = state.values;
  const opened = await get("raster", { path }, page.signal);
  /** @type {Map<string, string>} */
  const days = new Map(opened.dates.map((/** @type {any} */ it) => [it.path, it.time.slice(0, 10)]));
  const layers = [...(days.has(path) ? [] : [path]), ...days.keys()];
  const current = () => layers.find((it) => it === state.values.date) ?? path;
  /** The descriptions so far, by their query. @type {Map<string, any>} */
  const described = new Map([[JSON.stringify({ path }), opened]]);
  let [raster, tool, turns] = [opened, "Inspect", 0];

  /** @param {Record<string, string>} changes */
  function change(changes) {
    // A layer and the dates have other units.
    const isOtherKind = changes.date && days.has(changes.date) !== days.has(current());
    state.set({ ...changes, ...(isOtherKind && { style: "", range: "" }) });
    void attempt(draw);
  }

  const legend = legendOf(opened, layers, change);
  const [canvas, tools, hint, moved] = [div("card flush map"), div("tools"), div("soft small"), div("note")];
  const [picked, chart, profile, facts] = [div("card"), div("card"), div("card"), div("")];
  const [seriesHolder, profileHolder] = [div("series"), div("profile")];
  const isScene = !opened.units && !opened.sign && !days.size && !["labels", "palette"].includes(opened.style);
  const segment = () =>
    begin("segments", { command: "segment", inputs: [path], output: ".tif" }, { polygons: ".gpkg" });
  const actions = [
    opened.mapped && link("view", { path: opened.mapped }, "On the map", "button"),
    isScene && button("Cut into polygons", segment),
  ];
  const side = div("pile", legend.element, picked, chart, profile, card("Raster", facts));
  fill(
    page.root,
    div("bar", trail(path), ...actions),
    div("columns", div("sticky", div("bar", tools, hint), canvas), side),
  );
  legend.element.append(moved);

  const { map, slot } = rasterMap(canvas, opened, state.numbers("at"), page.signal);
  const [showImage, showBorders, marks] = [slot(1), slot(2), L.layerGroup().addTo(map)];
  const showPixel = panel(page, picked, "pixel", (pixel, query) => drawPixel(picked, pixel, query, raster));
  const showSeries = panel(page, chart, "series", (series, query) => {
    const download = h(
      "a",
      { className: "button", href: address("/api/series", { ...query, csv: true }) },
      "Download CSV",
    );
    const caption = div("soft small grow", series.model && `Lines are the fitted function: ${series.model}.`);
    fill(chart, h("h2", {}, "Time series"), seriesHolder, div("bar", caption, download));
    plotSeries(seriesHolder, series, String(query.pixels).split(";"));
  });
  const showProfile = panel(page, profile, "profile", (found) => {
    fill(
      profile,
      div(
        "bar",
        h("h2", { className: "grow" }, "Profile"),
        button("Remove", () => change({ line: "" })),
      ),
      profileHolder,
    );
    plotProfile(profileHolder, found, shownIn(raster.units, raster.range));
  });

  function drawTools() {
    const names = Object.keys(TOOLS).filter((name) => days.size || name !== "Compare");
    const buttons = names
      .filter((name) => days.size || opened.motion || name !== "Reference")
      .map((name) =>
        Object.assign(
          button(name, () => ((tool = name), drawTools())),
          { ariaPressed: String(name === tool) },
        ),
      );
    update(tools, ...buttons);
    hint.textContent = TOOLS[/** @type {keyof TOOLS} */ (tool)];
  }

  function drawMarks() {
    const dot = (/** @type {Pixel} */ pixel, /** @type {import("leaflet").CircleMarkerOptions} */ options) =>
      L.circleMarker(centreOf(pixel), { radius: 7, weight: 2, interactive: false, ...options }).addTo(marks);
    const { reference } = state.values;
    const [line, origin] = [state.pixels("line"), (reference ?? opened.reference)?.split(",").map(Number)];
    marks.clearLayers();
    if (origin?.length === 2) dot(origin, { radius: 4, color: "#fff", weight: 1, fillColor: "#000", fillOpacity: 1 });
    state.pixels("pixels").forEach((pixel, at) => {
      dot(pixel, { color: "#fff", weight: 5, fill: false });
      dot(pixel, { color: COLOURS[at], fill: false });
    });
    line.forEach((pixel) => dot(pixel, { radius: 3, color: "#000" }));
    L.polyline(line.map(centreOf), { color: "#000", weight: 2, interactive: false }).addTo(marks);
    const advice = `Relative to pixel ${reference} in this view only. The command “fit” can write that. `;
    update(moved, reference && advice, reference && button("Reset", () => change({ reference: "", range: "" })));
  }

  async function draw() {
    const { style, band, reference, borders, pixels, line } = state.values;
    const [turn, shown] = [++turns, current()];
    drawMarks();
    // All dates have the colours of the last.
    const wanted = { path: days.has(shown) ? layers.at(-1) : shown, style, band, reference };
    const key = JSON.stringify(wanted);
    if (!described.has(key)) {
      picked.ariaBusy = profile.ariaBusy = "true";
      described.set(key, await get("raster", wanted));
    }
    if (turn !== turns || page.signal.aborted) return;
    raster = described.get(key);
    const [low, high] = state.numbers("range").length === 2 ? state.numbers("range") : raster.range;
    const query = { path: shown, style: raster.style, band: raster.band, reference };
    legend.show(raster, shown, days.get(shown) ?? shown.split("/").at(-1) ?? "", [low, high]);
    update(facts, factsOf(raster, reference));
    showImage({ ...query, low, high });
    showBorders(Boolean(borders) && { path: borders, style: "borders" });
    const [row, col] = state.pixels("pixels").at(-1) ?? [];
    await Promise.all([
      showPixel(row !== undefined && { ...query, row, col, series: false }),
      showSeries(row !== undefined && days.size > 0 && { path, pixels, reference }),
      showProfile(state.pixels("line").length === 2 && { ...query, pixels: line }),
    ]);
    if (turn === turns) picked.ariaBusy = profile.ariaBusy = "false";
  }

  /** @param {Pixel} pixel */
  async function use([row, col]) {
    const [own, chosen, line] = [`${row},${col}`, state.pixels("pixels").map(String), state.pixels("line")];
    if (row < 0 || col < 0 || row >= opened.rows || col >= opened.cols)
      return tool === "Inspect" && change({ pixels: "" });
    if (tool === "Inspect") return change({ pixels: own });
    if (tool === "Profile") return change({ line: [...(line.length === 1 ? line : []), own].join(";") });
    if (tool === "Compare") {
      const all = chosen.includes(own) ? chosen.filter((it) => it !== own) : [...chosen, own];
      return change({ pixels: all.slice(-COLOURS.length).join(";") });
    }
    const { value } = await get("pixel", { path: current(), row, col, series: false });
    if (value === null) throw new Error(`Row ${row}, column ${col} has no data, so it cannot be the reference.`);
    change({ reference: own, range: "" });
  }

  map.on("click", ({ latlng }) => attempt(() => use([Math.floor(-latlng.lat), Math.floor(latlng.lng)])));
  map.on("moveend", () => {
    const { lat, lng } = map.getCenter();
    if (!page.signal.aborted) state.set({ at: [(-lat).toFixed(2), lng.toFixed(2), map.getZoom()].join() });
  });
  picked.hidden = chart.hidden = profile.hidden = true;
  drawTools();
  await draw();
  let versions = 0;
  // A file that is replaced may differ in every way, so the page starts again.
  await follow(page, "stat", { path }, () => versions++ && dispatchEvent(new HashChangeEvent("hashchange")));
  if (!opened.sign) legend.offerBorders(await get("labels", { path }, page.signal), state.values.borders ?? "");
}
