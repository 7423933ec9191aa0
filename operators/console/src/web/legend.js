// The viewer's colour bar and its choices. The fields are made once, so that none vanishes under the user.

import { div, fill, h, update } from "./common.js";
import { choice, field } from "./forms.js";
import { rounded, shownIn } from "./units.js";

/**
 * @param {any} opened The raster that the page is for. @param {string[]} layers The paths that the slider goes through.
 * @param {(changes: Record<string, string>) => void} change
 */
export function legendOf(opened, layers, change) {
  const [title, bar, ticks] = [h("h2"), div("scale"), div("ticks")];
  const styles = choice([], "", (style) => change({ style, range: "" }));
  const numbers = Array.from({ length: opened.bands }, (_, at) => String(at + 1));
  const bands = choice(numbers, "", (band) => change({ band, range: "" }));
  const borders = choice([""], "", (borders) => change({ borders }));
  const ends = [0, 1].map(() => h("input", { type: "number", step: "any" }));
  const slider = h("input", { type: "range", min: "0", max: String(layers.length - 1) });
  const [bandField, borderField] = [field("Band", bands), field("Segment borders", borders)];
  const [endFields, dateField] = [ends.map((end, at) => field(at ? "To" : "From", end)), field("Date", slider)];
  const fields = div("fields narrow", field("Colours", styles), ...endFields, bandField, borderField);
  borderField.classList.add("path");
  let factor = 1;

  slider.oninput = () => change({ date: layers[slider.valueAsNumber] ?? "" });
  for (const end of ends) {
    end.onchange = () =>
      change({ range: ends.every((it) => it.value) ? ends.map((it) => it.valueAsNumber / factor).join() : "" });
  }
  [borderField.hidden, dateField.hidden] = [true, layers.length < 2];
  return {
    element: div("card", title, bar, ticks, dateField, fields),
    /** @param {string[]} paths @param {string} chosen */
    offerBorders(paths, chosen) {
      fill(
        borders,
        ...["", ...paths].map((value) => h("option", { value, selected: value === chosen }, value || "none")),
      );
      borderField.hidden = !paths.length;
    },
    /** @param {any} raster @param {string} path @param {string} name @param {number[]} range */
    show(raster, path, name, [low = 0, high = 0]) {
      const [own, units] = shownIn(raster.units, raster.range);
      factor = own;
      title.textContent = name;
      bar.hidden = ticks.hidden = !raster.colours.length;
      const stops = raster.colours.map((/** @type {number[]} */ colour) => `rgb(${colour.slice(0, 3)})`);
      bar.style.background = `linear-gradient(to right, ${stops})`;
      const labels = [
        rounded(low * factor),
        `${rounded(((low + high) / 2) * factor)} ${units}`,
        rounded(high * factor),
      ];
      update(ticks, ...labels.map((label) => h("span", {}, label)));
      update(styles, ...raster.styles.map((/** @type {string} */ value) => h("option", { value }, value)));
      [styles.value, bands.value, slider.value] = [raster.style, String(raster.band), String(layers.indexOf(path))];
      bandField.hidden = raster.bands === 1 || raster.style === "colour";
      for (const end of endFields) end.hidden = ["phase", "labels", "palette"].includes(raster.style);
      ends.forEach((end, at) => end === document.activeElement || (end.value = rounded((at ? high : low) * factor, 5)));
    },
  };
}
