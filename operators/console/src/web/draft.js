// A workflow's text while it is edited. The text is the truth: a form asks the console to change it.

import { Refusal, attempt, request } from "./common.js";

/** @typedef {{step?: number, keys: string[], value: unknown}} Edit */

/** @param {string} path @param {HTMLTextAreaElement} area @param {() => void} onChange */
export function draftOf(path, area, onChange) {
  /** The changes that are not in the text yet. They outlast a request that gets no answer. @type {Edit[]} */
  const pending = [];
  const history = [area.value];
  let [at, typing, queue] = [0, 0, Promise.resolve()];

  function remember() {
    if (area.value !== history[at]) history.splice(++at, Infinity, area.value);
  }

  async function exchange() {
    while (pending.length || area.value !== draft.checked.text) {
      const [text, edits] = [area.value, [...pending]];
      remember();
      const answer = await request("POST", "workflow/check", {}, { path, text, edits }).catch((error) => {
        if (error instanceof Refusal) pending.splice(0, edits.length);
        throw error;
      });
      const checked = await answer.json();
      if (area.value !== text) continue;
      pending.splice(0, edits.length);
      if (edits.length) area.value = checked.text;
      draft.checked = checked;
      remember();
    }
  }

  const draft = {
    /** The console's last answer about the text. @type {any} */
    checked: {},
    isSettled: () => pending.length === 0,
    /** Puts every change into the text and checks that, or fails. */
    settle: () => (queue = queue.catch(() => {}).then(() => exchange().finally(onChange))),
    /** @param {Edit[]} edits */
    edit(edits) {
      pending.push(...edits);
      return draft.settle();
    },
    /** @param {-1 | 1} way */
    canGo: (way) => history[at + way] !== undefined,
    /** Undoes or redoes one change. @param {-1 | 1} way */
    async go(way) {
      await draft.settle();
      if (draft.canGo(way)) area.value = history[(at += way)] ?? "";
      await draft.settle();
    },
  };
  area.addEventListener("input", () => {
    clearTimeout(typing);
    typing = window.setTimeout(() => attempt(draft.settle), 300);
  });
  return draft;
}
