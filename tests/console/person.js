// A person at the console, for scripts whose arguments are ADDRESS FOLDER CHROMIUM. FOLDER has served/.
// With SWATHFLOW_TEST_PICTURES, they leave screenshots there.

import assert from "node:assert/strict";
import { chromium } from "playwright-core";

export const [address, folder, executablePath] = process.argv.slice(2);
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const browser = await chromium.launch({ executablePath, args });
export const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
page.setDefaultTimeout(60_000);
export const errors = [];
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
page.on("pageerror", (error) => errors.push(error.stack));
page.on("request", (request) => assert.match(request.url(), /^(data:|http:\/\/127\.0\.0\.1:)/));

/** The milliseconds for which a finger stays on the button. */
let delay = 0;

/** From now on each request takes a tenth of a second, and a click longer than one. */
export async function slowDown() {
  const link = await page.context().newCDPSession(page);
  await link.send("Network.enable");
  await link.send("Network.emulateNetworkConditions", {
    offline: false,
    latency: 100,
    downloadThroughput: -1,
    uploadThroughput: -1,
  });
  delay = 250;
}

export const click = (target, options) => target.click({ delay, ...options });
export const press = (name, within = page, options) =>
  click(within.getByRole("button", { name, exact: true }), options);
export const open = (name) => click(page.getByRole("link", { name, exact: true }).first());
export const visit = (hash) => page.goto(address.replace(/\?.*/, `#/${hash}`));
export const see = (text) => page.getByText(text).first().waitFor();
export const field = (label) => page.getByLabel(label, { exact: true });
export const enter = (label, text) =>
  field(label)
    .fill(text)
    .then(() => field(label).blur());
export const answer = async (action, text) => {
  if (text) await page.locator("dialog input").fill(text);
  await press(action, page.locator("dialog"));
};
export const tilesShown = () =>
  page.waitForFunction(
    () => document.querySelector(".leaflet-tile") && !document.querySelector(".leaflet-tile:not(.leaflet-tile-loaded)"),
  );

/** Waits until `read` gives a text that matches `pattern`, and gives that. */
export async function until(read, pattern) {
  for (let tries = 0; tries < 600 && !pattern.test(await read()); tries++) await page.waitForTimeout(100);
  assert.match(await read(), pattern);
  return read();
}

/** Gives the box on the screen around all that has this colour within the map, or nothing. */
export async function boxOf(colour) {
  const map = await page.locator(".map").boundingBox();
  const png = [...(await page.screenshot({ clip: map }))];
  const found = await page.evaluate(
    async ([png, colour]) => {
      const picture = await createImageBitmap(new Blob([new Uint8Array(png)]));
      const pen = new OffscreenCanvas(picture.width, picture.height).getContext("2d");
      pen.drawImage(picture, 0, 0);
      const { data, width } = pen.getImageData(0, 0, picture.width, picture.height);
      let [left, top, right, bottom] = [Infinity, Infinity, -1, -1];
      for (let at = 0; at < data.length / 4; at++) {
        if (!colour.every((level, band) => Math.abs(data[4 * at + band] - level) < 4)) continue;
        const [x, y] = [at % width, Math.floor(at / width)];
        [left, top, right, bottom] = [Math.min(left, x), Math.min(top, y), Math.max(right, x), Math.max(bottom, y)];
      }
      return right < 0 ? null : { left, top, right, bottom };
    },
    [png, colour],
  );
  const [x, y] = [Math.floor(map.x), Math.floor(map.y)];
  return found && { left: x + found.left, top: y + found.top, right: x + found.right, bottom: y + found.bottom };
}

export async function picture(name) {
  const pictures = process.env.SWATHFLOW_TEST_PICTURES;
  if (pictures) await page.waitForTimeout(500).then(() => page.screenshot({ path: `${pictures}/${name}.png` }));
}

/** Opens the console and does `act`. */
export async function session(act) {
  try {
    await page.goto(address);
    await act();
  } catch (error) {
    await picture("stuck");
    console.error(errors, await page.locator("body").innerText());
    throw error;
  } finally {
    await browser.close();
  }
}
