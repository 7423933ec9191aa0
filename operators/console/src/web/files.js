// The file manager, and the editor of plain text.

import { address, ask, attempt, button, card, cell, div, empty, factList, fill, get, h, join, link } from "./common.js";
import { moment, reasonIn, request, size, table, trail } from "./common.js";

/** @typedef {{name: string, folder: boolean, bytes: number, modified: number}} Entry */

export const RASTER = /\.(tiff?|img|vrt|png|jpe?g|jp2|r?slc|full|unw|cor|int|bsq|dem|rdr|h5)$/i;
const TEXT = /\.(txt|csv|json|jsonl|hdr|par|rsc|res|xml|log|md|ya?ml)$/i;
const MOST_TEXT = 2 << 20;

/** @param {string} path @param {Entry} entry @param {Entry[]} all */
function opener(path, entry, all) {
  if (entry.folder) return link("files", { path }, `${entry.name}/`, "folder");
  const hasHeader = all.some(({ name }) => name === `${entry.name}.hdr`);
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

/** What `info` finds in a folder. @param {any} found */
function stackCard(found) {
  const { dates = [], warnings = [] } = found;
  return card(
    found.kind,
    factList([
      ["Format", found.format],
      ["Burst", found.burst],
      ["Polarisation", found.polarisation],
      ["Dates", `${dates.length}, from ${dates[0]} to ${dates.at(-1)}`],
      ["Pairs", found.pairs && String(found.pairs.length)],
      ["Size", `${found.rows} x ${found.cols}, ${found.type}`],
      [
        "Wavelength",
        found.wavelength ? h("span", { title: found.sources.wavelength }, `${found.wavelength} m`) : "not given",
      ],
      ["Map", found.crs ?? "none"],
      ["Coregistered", found.coregistered === false && "no"],
      ["Flattened", found.flattened],
    ]),
    ...warnings.map((/** @type {string} */ warning) => h("p", { className: "note" }, warning)),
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
    fill(
      listing,
      entries.length
        ? table(["Name", "Size", "Changed", ""], entries.map(row), "files")
        : empty("This folder is empty", advice),
    );
    void attempt(describe);
  }

  async function describe() {
    if (!entries.length) return fill(side);
    const { found, reason } = await get("info", { path: folder });
    const isFault = reason && !/holds no SLC|is not an SLC/.test(reason);
    fill(side, ...found.map(stackCard), isFault && card("Not a usable stack", h("p", { className: "fault" }, reason)));
  }

  /** @param {Entry} entry */
  function row(entry) {
    const path = join(folder, entry.name);
    const rename = async () => {
      const name = await ask(`A new name for ${entry.name}`, "Rename", entry.name);
      if (name) await request("POST", "rename", { path, to: join(folder, name) }).then(refresh);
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
      cell("actions", !entry.folder && download, button("Rename", rename), button("Delete", remove, "danger")),
    );
  }

  /** @param {File[]} chosen */
  async function upload(chosen) {
    /** @type {string[]} */
    const refusals = [];
    const taken = chosen.filter((file) => entries.some((entry) => entry.name === file.name));
    const question = `Replace ${taken.length > 1 ? `${taken.length} files, such as ` : ""}${taken[0]?.name}?`;
    if (taken.length && (await ask(question, "Replace")) === null) return;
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
    const name = await ask("The name of the new folder", "Create", "");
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

/** Text beside its lines' numbers. @param {string} value @param {string} label */
export function source(value, label) {
  const area = h("textarea", { className: "code", value, spellcheck: false, ariaLabel: label });
  const lines = div("lines code");
  /** @param {number} [wrong] A line to mark. */
  const number = (wrong) => {
    const count = area.value.split("\n").length + 1;
    fill(
      lines,
      ...Array.from({ length: Math.min(count, 20000) }, (_, at) =>
        div(at + 1 === wrong ? "wrong" : "", at + 1 < count ? String(at + 1) : "\u00a0"),
      ),
    );
    lines.scrollTop = area.scrollTop;
  };
  area.addEventListener("input", () => number());
  area.onscroll = () => (lines.scrollTop = area.scrollTop);
  number();
  return { element: div("card flush source", lines, area), area, number };
}

/** A file's text, and a way to save it with its own line ends and byte-order mark. @param {string} path */
export async function openText(path) {
  const bytes = await (await request("GET", "file", { path })).arrayBuffer();
  /** @type {string} */
  let whole;
  try {
    whole = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true }).decode(bytes);
  } catch {
    throw new Error(`${path} is not UTF-8 text, so saving it would change it. Download it instead.`);
  }
  const [mark, end] = [whole.startsWith("\ufeff") ? "\ufeff" : "", whole.includes("\r\n") ? "\r\n" : "\n"];
  return {
    text: whole.slice(mark.length).replaceAll("\r\n", "\n"),
    /** @param {string} text */
    async save(text) {
      const now = await request("GET", "file", { path }).then(
        (it) => it.arrayBuffer(),
        () => null,
      );
      const isChanged = now && new TextDecoder("utf-8", { ignoreBOM: true }).decode(now) !== whole;
      const question = `${path} has changed since it was opened. Replace those changes with yours?`;
      if (isChanged && (await ask(question, "Replace")) === null) throw new Error(`${path} was not saved.`);
      const sent = mark + text.replaceAll("\n", end);
      await request("PUT", "file", { path, replace: true }, sent);
      whole = sent;
      this.text = text;
    },
  };
}

/** @param {import("./common.js").Page} page */
export async function text(page) {
  const path = page.query.get("path") ?? "";
  const file = await openText(path);
  const { element, area } = source(file.text, "Text");
  const save = button("Save", () => file.save(area.value).then(settle), "primary");
  const settle = () => (save.disabled = !page.hasChanges());
  page.hasChanges = () => area.value !== file.text;
  area.addEventListener("input", settle);
  settle();
  fill(page.root, div("bar", trail(path), save), element);
}
