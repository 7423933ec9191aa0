// The editor of plain text, and the loading and saving of any text.

import { ask, button, div, fill, h, request, trail } from "./common.js";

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
  /** @param {string} text */
  async function store(text) {
    const now = await request("GET", "file", { path }).then(
      (it) => it.arrayBuffer(),
      () => null,
    );
    const isChanged = now && new TextDecoder("utf-8", { ignoreBOM: true }).decode(now) !== whole;
    const question = `${path} has changed since it was opened. Replace those changes with yours?`;
    if (isChanged && (await ask(question, "Replace")) === null) throw new Error(`${path} was not saved.`);
    const sent = mark + text.replaceAll("\n", end);
    if (!now || isChanged || sent !== whole) await request("PUT", "file", { path, replace: true }, sent);
    [whole, file.text] = [sent, text];
  }
  let saving = Promise.resolve();
  const file = {
    text: whole.slice(mark.length).replaceAll("\r\n", "\n"),
    /** One at a time, so that it does not take its own change for another's. @param {string} text */
    save: (text) => (saving = saving.catch(() => {}).then(() => store(text))),
  };
  return file;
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
