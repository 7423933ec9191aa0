// The viewer's charts: pixels through time, and a profile.

import { rounded, shownIn } from "./units.js";

/** The colours of the pixels that are compared. */
export const COLOURS = ["#1769aa", "#d95f02", "#1b9e77", "#e7298a", "#7570b3", "#66a61e", "#a6761d", "#444444"];

/** @param {(number | null)[]} values @param {number} factor */
const times = (values, factor) => values.map((value) => (value === null ? null : value * factor));
/** @param {unknown} _ @param {number | null} number */
const value = (_, number) => (number === null ? "" : rounded(number));
/** @param {number} time */
const day = (time) => new Date(time * 1000).toISOString().slice(0, 10);

/** Each chart's holder has only one at a time. @type {WeakMap<HTMLElement, import("uplot")>} */
const charts = new WeakMap();

/** @param {HTMLElement} holder @param {Omit<import("uplot").Options, "width" | "height">} options @param {any} data */
function plot(holder, options, data) {
  charts.get(holder)?.destroy();
  charts.set(holder, new uPlot({ width: holder.clientWidth, height: 215, ...options }, data, holder));
}

/** Draws each pixel's dates as dots, and its fitted function as a line. @param {HTMLElement} holder @param {any} series @param {string[]} names */
export function plotSeries(holder, { times: dates, curves, units }, names) {
  const [factor, label] = shownIn(units);
  const lines = names.flatMap((name, at) => [
    { label: name, stroke: COLOURS[at], paths: () => null, points: { show: true, size: 5, fill: COLOURS[at] }, value },
    { class: "fitted", stroke: COLOURS[at], spanGaps: true, points: { show: false } },
  ]);
  plot(
    holder,
    {
      tzDate: (time) => uPlot.tzDate(new Date(time * 1000), "UTC"),
      axes: [
        { space: 80, size: 30, values: (_, ticks) => ticks.map(day) },
        { label, size: 42, labelSize: 16 },
      ],
      series: [{ label: "date", value: (_, time) => (time === null ? "" : day(time)) }, ...lines],
    },
    [
      dates.map((/** @type {string} */ time) => Date.parse(time) / 1000),
      ...curves.flatMap((/** @type {any} */ { values, fitted }) => [times(values, factor), times(fitted, factor)]),
    ],
  );
}

/** @param {HTMLElement} holder @param {any} profile @param {[number, string]} shown The values' factor and unit. */
export function plotProfile(holder, { distances, values, unit }, [factor, label]) {
  plot(
    holder,
    {
      scales: { x: { time: false } },
      axes: [
        { label: `distance, ${unit}`, size: 30, labelSize: 16 },
        { label, size: 46, labelSize: 16 },
      ],
      series: [
        { label: unit, value },
        { label: label || "value", stroke: "#1c2733", value },
      ],
    },
    [distances, times(values, factor)],
  );
}
