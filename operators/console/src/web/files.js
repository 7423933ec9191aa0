// The file manager.

import { address, ask, attempt, button, card, cell, div, empty, factList, fill, get, h, join, link } from "./common.js";
import { moment, reasonIn, request, size, table, trail, update } from "./common.js";
import { begin } from "./workflows.js";

/** @typedef {{name: string, folder: boolean, bytes: number, modified: number}} Entry */

export const RASTER =
  /\.(tiff?|img|vrt|png|jpe?g|jp2|r?slc|full|unw|cor|cc|int|diff|r?mli|conncomp|hgt|geo|bsq|dem|rdr|h5)$/i;
const TEXT = /\.(txt|csv|json|jsonl|hdr|par|rsc|res|xml|log|md|ya?ml)$/i;
const MOST_TEXT = 2 << 20;

/** @param {string} path @param {Entry} entry @param {Entry[]} all */
function opener(path, entry, all) {
  if (entry.folder) return link("files", { path }, `${entry.name}/`, "folder");
  const headers = ["hdr", "par", "rsc", "xml"].map((ending) => `${entry.name}.${ending}`);
  headers.push(entry.name.replace(/\.\w+$/, ".hdr"));
  const hasHeader = !TEXT.test(path) && all.some(({ name }) => headers.includes(name));
  if (RASTER.test(path) || hasHeader) return link("view", { path }, entry.name);
  if (entry.bytes > MOST_TEXT) return entry.name;
  if (path.endsWith(".toml")) return link("edit", { path }, entry.name);
  return TEXT.test(path) ? link("text", { path }, entry.name) : entry.name;
}

/** @param {string} path @param {File} file @param {boolean} replace @param {(bytes: number) => void} onProgress */
function send(path, file, replace, onProgress) {
  return new Promise((resolve, reject) => {
    const upload = new XMLHttpRequest();
    upload.upload.onprogress = (event) => onProgress(event.loaded);
    upload.onload = () => (upload.status === 200 ? resolve(null) : reject(new Error(reasonIn(upload.responseText))));
    upload.onerror = () => reject(new Error(`The upload of ${file.name} broke off.`));
    upload.open("PUT", address("/api/file", { path, replace }));
    upload.send(file);
  });
}

/** What `info` finds in a folder. @param {any} found @param {string} folder */
function stackCard(found, folder) {
  const { dates = [], warnings = [] } = found;
  const command = { stack: "displacement", "unwrapped pairs": "invert" }[String(found.kind)];
  return card(
    found.kind,
    factList([
      ["Format", found.format],
      ["Burst", found.burst],
      ["Polarisation", found.polarisation],
      ["Dates", dates.length > 0 && `${dates.length}, from ${dates[0]} to ${dates.at(-1)}`],
      ["Pairs", found.pairs && String(found.pairs.length)],
      ["Size", found.rows && `${found.rows} x ${found.cols}, ${found.type}`],
      [
        "Wavelength",
        found.wavelength ? h("span", { title: found.sources.wavelength }, `${found.wavelength} m`) : "not given",
      ],
      ["Map", found.crs ?? "none"],
      ["Coregistered", found.coregistered === false && "no"],
      ["Flattened", found.flattened],
    ]),
    ...warnings.map((/** @type {string} */ warning) => h("p", { className: "note" }, warning)),
    command &&
      h(
        "p",
        {},
        button(
          "Find the ground's motion",
          () => begin("motion", { command, inputs: [folder || "."], output: "" }),
          "primary",
        ),
      ),
  );
}

/** @param {import("./common.js").Page} page */
export async function files(page) {
  const folder = page.query.get("path") ?? "";
  const [listing, side, progress] = [div("card flush"), div("pile"), div("pile")];
  const picker = h("input", { type: "file", multiple: true, hidden: true });
  /** @type {Entry[]} */
  let entries = [];

  async function refresh() {
    entries = await get("list", { path: folder });
    entries.sort((one, other) => Number(other.folder) - Number(one.folder));
    const advice = "Upload files, or drop them here.";
    update(
      listing,
      entries.length
        ? table(["Name", "Size", "Changed", ""], entries.map(row), "files")
        : empty("This folder is empty", advice),
    );
    void attempt(describe);
  }

  let described = 0;
  async function describe() {
    const turn = ++described;
    const { found = [], reason = "" } = entries.length ? await get("info", { path: folder }) : {};
    const hasDates = !/(^|\/)timeseries$/.test(folder) && entries.some(({ name }) => /(?<!\d)\d{8}(?!\d)/.test(name));
    const isFault = reason && (hasDates || !/holds no SLC|is not an SLC/.test(reason));
    if (turn !== described) return;
    update(
      side,
      ...found.map((/** @type {any} */ it) => stackCard(it, folder)),
      isFault && card("Not a usable stack", h("p", { className: "fault" }, reason)),
    );
  }

  /** @param {Entry} entry */
  function row(entry) {
    const path = join(folder, entry.name);
    const rename = async () => {
      const name = await ask(`A new name for ${entry.name}`, "Rename", { initial: entry.name });
      if (name) await request("POST", "rename", { path, to: join(folder, name) }).then(refresh);
    };
    const move = async () => {
      const question = `The folder to move ${entry.name} to, where / is the top. It is made if it is not there.`;
      const target = await ask(question, "Move", { initial: `/${folder}` });
      const to = target && join(target.replace(/^\/+|\/+$/g, ""), entry.name);
      if (to && to !== path) await request("POST", "rename", { path, to }).then(refresh);
    };
    const remove = async () => {
      const question = `Delete ${entry.name}${entry.folder ? " and all that is in it" : ""}? This cannot be undone.`;
      if ((await ask(question, "Delete")) !== null)
        await request("DELETE", "file", { path, recursive: true }).then(refresh);
    };
    const download = h(
      "a",
      { className: "button", href: address("/api/file", { path }), download: entry.name },
      "Download",
    );
    return h(
      "tr",
      {},
      cell("", opener(path, entry, entries)),
      cell("tight", !entry.folder && size(entry.bytes)),
      cell("tight", entry.modified > 0 && moment(entry.modified * 1000)),
      cell(
        "actions",
        !entry.folder && download,
        button("Rename", rename),
        button("Move", move),
        button("Delete", remove, "danger"),
      ),
    );
  }

  /** @param {File[]} given */
  async function upload(given) {
    /** @type {string[]} */
    const refusals = [];
    const taken = given.filter((file) => entries.some((entry) => entry.name === file.name));
    const question = `Replace ${taken.length > 1 ? `${taken.length} files, such as ` : ""}${taken[0]?.name}?`;
    const keeps = taken.length > 0 && (await ask(question, "Replace", { decline: "Keep" })) === null;
    // A raster goes before its overviews, which would else be set aside as those of the one that it replaces.
    const chosen = given
      .filter((file) => !keeps || !taken.includes(file))
      .sort((one, other) => (one.name < other.name ? -1 : 1));
    const [bar, label] = [
      h("progress", { max: chosen.reduce((sum, file) => sum + file.size, 1), value: 0 }),
      div("small"),
    ];
    const shown = card("Uploading", label, bar);
    progress.append(shown);
    page.hasChanges = () => progress.hasChildNodes();
    try {
      for (const [at, file] of chosen.entries()) {
        const before = bar.value;
        label.textContent = `${file.name}, ${at + 1} of ${chosen.length}`;
        if (file.size > page.settings.max_upload) {
          refusals.push(`${file.name} is larger than the limit of ${size(page.settings.max_upload)}.`);
          continue;
        }
        await send(join(folder, file.name), file, taken.includes(file), (bytes) => (bar.value = before + bytes)).catch(
          (error) => refusals.push(error.message),
        );
      }
    } finally {
      shown.remove();
      await refresh();
    }
    if (refusals.length) throw new Error(`${refusals.length} of ${chosen.length} not uploaded: ${refusals[0]}`);
  }

  const makeFolder = async () => {
    const name = await ask("The name of the new folder", "Create", { initial: "" });
    if (name) await request("POST", "folder", { path: join(folder, name) }).then(refresh);
  };
  picker.onchange = () => attempt(() => upload([...(picker.files ?? [])]).finally(() => (picker.value = "")));
  listing.ondragover = (event) => event.preventDefault();
  listing.ondrop = (event) => {
    event.preventDefault();
    void attempt(() => upload([...(event.dataTransfer?.files ?? [])]));
  };
  await refresh();
  const bar = div(
    "bar",
    trail(folder),
    picker,
    button("New folder", makeFolder),
    button("Upload", () => picker.click(), "primary"),
  );
  fill(page.root, bar, progress, div("columns", listing, side));
}
