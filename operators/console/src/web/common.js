// What the pages share. All text reaches the document as text nodes, and never as markup.

/** @typedef {Node | string | null | undefined | false} Child */
/** @typedef {Record<string, string | number | boolean | undefined>} Query */
/**
 * @typedef {object} Page
 * @property {HTMLElement} root
 * @property {URLSearchParams} query
 * @property {import("./forms.js").Settings} settings
 * @property {AbortSignal} signal Fires when the page is left.
 * @property {() => boolean} hasChanges Whether leaving it would lose work.
 */

/**
 * @template {keyof HTMLElementTagNameMap} T
 * @param {T} tag
 * @param {Partial<NoInfer<HTMLElementTagNameMap[T]>>} properties
 * @param {...Child} children
 * @returns {HTMLElementTagNameMap[T]}
 */
export function h(tag, properties = {}, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  fill(element, ...children);
  return element;
}

/** @param {Element} element @param {...Child} children */
export function fill(element, ...children) {
  element.replaceChildren(...children.flatMap((child) => (child ? [child] : [])));
}

/**
 * Makes `element` hold `children`, and keeps the nodes that it has where it can, so that no click or focus is lost.
 * @param {Element} element @param {...Child} children
 */
export function update(element, ...children) {
  const wanted = children.flatMap((child) => (child ? [typeof child === "string" ? new Text(child) : child] : []));
  for (const [at, node] of wanted.entries()) {
    const old = element.childNodes[at];
    if (!old) element.append(node);
    else if (old.nodeName !== node.nodeName) old.replaceWith(node);
    else if (old instanceof Element && node instanceof Element) adopt(old, node);
    else if (old.nodeValue !== node.nodeValue) old.nodeValue = node.nodeValue;
  }
  while (element.childNodes.length > wanted.length) element.lastChild?.remove();
}

/** Gives `old` the attributes, handlers and contents of `node`. @param {any} old @param {any} node */
function adopt(old, node) {
  for (const name of new Set([...old.getAttributeNames(), ...node.getAttributeNames()])) {
    if (!node.hasAttribute(name)) old.removeAttribute(name);
    else if (old.getAttribute(name) !== node.getAttribute(name)) old.setAttribute(name, node.getAttribute(name));
  }
  [old.onclick, old.onkeydown] = [node.onclick, node.onkeydown];
  update(old, ...node.childNodes);
}

/** @param {string} className @param {...Child} children */
export const div = (className, ...children) => h("div", { className }, ...children);

/** @param {string} title @param {...Child} children */
export const card = (title, ...children) => div("card", h("h2", {}, title), ...children);

/** @param {string} title @param {string} advice */
export const empty = (title, advice) => div("empty", h("strong", {}, title), advice);

/** @param {string} state */
export const badge = (state) => h("span", { className: `state ${state}` }, state);

/** The buttons whose action is under way. */
const busy = new WeakSet();

/** A button that ignores clicks until `act` has ended. @param {string} label @param {() => unknown} act */
export function button(label, act, className = "") {
  const onclick = async (/** @type {Event} */ { currentTarget: pressed }) => {
    if (!pressed || busy.has(pressed)) return;
    busy.add(pressed);
    await attempt(act);
    busy.delete(pressed);
  };
  return h("button", { className, type: "button", onclick }, label);
}

/** @param {string[]} headings @param {HTMLTableRowElement[]} rows */
export function table(headings, rows, className = "") {
  const head = h("tr", {}, ...headings.map((heading) => h("th", {}, heading)));
  return h("table", { className }, h("thead", {}, head), h("tbody", {}, ...rows));
}

/** @param {string} className @param {...Child} children */
export const cell = (className, ...children) => h("td", { className }, ...children);

/** @param {[string, Child][]} facts Those without a value are left out. */
export function factList(facts) {
  const known = facts.filter(([, value]) => value);
  return h("dl", {}, ...known.flatMap(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]));
}

/** @param {string} base @param {Query} query */
export function address(base, query) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined);
  return `${base}?${new URLSearchParams(given.map(([key, value]) => [key, String(value)]))}`;
}

/** @param {string} page @param {Query} query @param {Child} label */
export const link = (page, query, label, className = "") =>
  h("a", { className, href: address(`#/${page}`, query) }, label);

/** @param {string} page @param {Query} query */
export function go(page, query) {
  location.hash = address(`#/${page}`, query);
}

/** @param {string} folder @param {string} name */
export const join = (folder, name) => (folder ? `${folder}/${name}` : name);

/** A heading with a link to each folder on the way. @param {string} path */
export function trail(path) {
  const parts = path.split("/").filter(Boolean);
  const steps = parts.flatMap((part, at) => [
    " / ",
    at + 1 < parts.length ? link("files", { path: parts.slice(0, at + 1).join("/") }, part) : part,
  ]);
  return h("h1", {}, path ? link("files", {}, "Files") : "Files", ...steps);
}

/** The console's answer that it will not do something, as against no answer. */
export class Refusal extends Error {}

/** @param {string} method @param {string} route @param {Query} query @param {unknown} [body] @param {AbortSignal} [signal] */
export async function request(method, route, query, body, signal) {
  const isJson = body !== undefined && typeof body !== "string";
  const response = await fetch(address(`/api/${route}`, query), {
    method,
    signal,
    headers: isJson ? { "Content-Type": "application/json" } : {},
    body: isJson ? JSON.stringify(body) : body,
  }).catch(() => Promise.reject(new Error("The console does not answer. Is `swathflow serve` still running?")));
  if (!response.ok) throw new Refusal(reasonIn(await response.text()));
  return response;
}

/** @param {string} answer */
export function reasonIn(answer) {
  return answer.startsWith("{") ? JSON.parse(answer).error : answer;
}

/** @param {string} route @param {Query} query @param {AbortSignal} [signal] @returns {Promise<any>} */
export const get = async (route, query = {}, signal) => (await request("GET", route, query, undefined, signal)).json();

/**
 * Makes a function that shows in `element` what `route` gives for a query, or nothing for none. Only the latest
 * query's answer is ever shown.
 * @param {Page} page @param {HTMLElement} element @param {string} route @param {(answer: any, query: Query) => void} draw
 */
export function panel(page, element, route, draw) {
  let [asked, asking] = ["", new AbortController()];
  return async (/** @type {Query | false} */ query) => {
    if (asked === (asked = JSON.stringify(query))) return;
    asking.abort();
    const signal = AbortSignal.any([page.signal, (asking = new AbortController()).signal]);
    [element.hidden, element.ariaBusy] = [!query, "true"];
    if (!query) return fill(element);
    try {
      draw(await get(route, query, signal), query);
    } catch (error) {
      if (signal.aborted) return;
      asked = "";
      fill(element, h("p", { className: "fault" }, messageOf(error)));
    }
    element.ariaBusy = "false";
  };
}

/** @param {unknown} error */
export const messageOf = (error) => (error instanceof Error ? error.message : String(error));

let toastTimer = 0;

/** Does `act`, and shows what goes wrong. @param {() => unknown} act */
export async function attempt(act) {
  try {
    await act();
  } catch (error) {
    const toast = /** @type {HTMLElement} */ (document.querySelector("#toast"));
    toast.textContent = messageOf(error);
    clearTimeout(toastTimer);
    toastTimer = window.setTimeout(() => toast.replaceChildren(), 9000);
  }
}

/**
 * Draws what `route` gives whenever that changes, until the page is left.
 * @param {Page} page @param {string} route @param {Query} query @param {(answer: any) => unknown} draw
 */
export async function follow({ signal }, route, query, draw) {
  let last = "";
  const look = async () => {
    const text = await (await request("GET", route, query)).text();
    if (text !== last && !signal.aborted) await draw(JSON.parse((last = text)));
  };
  await look();
  const again = () => setTimeout(() => signal.aborted || attempt(look).then(again), 1000);
  again();
}

/**
 * Gives the text that was entered if `initial` is one, or else "" for yes. It is null for no.
 * Enter says yes only to a text, since the other questions are about losing something.
 * @param {string} question @param {string} action @param {{initial?: string, decline?: string}} [more]
 * @returns {Promise<string | null>}
 */
export function ask(question, action, { initial, decline = "Cancel" } = {}) {
  const input = h("input", { value: initial ?? "", required: true, ariaLabel: question });
  const dialog = h("dialog");
  const no = button(decline, () => dialog.close());
  no.autofocus = initial === undefined;
  const buttons = div("bar", h("button", { className: "primary", value: "yes" }, action), no);
  fill(dialog, h("form", { method: "dialog" }, h("p", {}, question), initial !== undefined && input, buttons));
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes" ? input.value : null);
    };
  });
}

/** @param {number} bytes */
export function size(bytes) {
  const power = Math.min(4, Math.floor(Math.log2(Math.max(bytes, 1)) / 10));
  return `${(bytes / 1024 ** power).toFixed(power ? 1 : 0)} ${["B", "KiB", "MiB", "GiB", "TiB"][power]}`;
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${seconds.toFixed(1)} s`;
  const minutes = Math.floor(seconds / 60);
  return minutes < 60
    ? `${minutes} min ${Math.floor(seconds % 60)} s`
    : `${Math.floor(minutes / 60)} h ${minutes % 60} min`;
}

/** In the browser's time zone. @param {string | number} time */
export const moment = (time) => new Date(time).toLocaleString("sv");
