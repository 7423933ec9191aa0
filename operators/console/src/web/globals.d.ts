// The libraries that the page loads as plain scripts.
declare const L: typeof import("leaflet");
declare const uPlot: typeof import("uplot");
