// Reads rasters in the viewer, over a slow link. Prints the series that it has downloaded.

import assert from "node:assert/strict";
import { readFileSync, rmSync } from "node:fs";
import { boxOf, click, errors, field, folder, open, page, picture, press, see, session, slowDown } from "./person.js";
import { tilesShown, until, visit } from "./person.js";

const value = () => page.locator("#value").textContent();
const clickMap = (x, y) => click(page.locator(".map"), { position: { x, y } });
const heading = (row, col) => page.getByRole("heading", { name: `Row ${row}, column ${col}` }).waitFor();

await session(async () => {
  await slowDown();

  // The last pixel of a tile is the only red one, and the first of the next the only blue one.
  await visit("view?path=marks.tif&range=0,255&at=256,256,5").then(tilesShown);
  for (const [colour, at] of [
    [[255, 0, 0], 255],
    [[0, 0, 255], 256],
  ]) {
    const { left, top, right, bottom } = await boxOf(colour);
    assert.deepEqual([right - left + 1, bottom - top + 1], [32, 32]);
    for (const [x, y] of [
      [left + 1, top + 1],
      [right - 1, bottom - 1],
    ]) {
      await clickMap(20, 200);
      await page.mouse.click(x, y);
      await heading(at, at);
    }
  }
  await field("Colours").selectOption("rising");
  await field("Band").selectOption("3");
  await until(value, /^band 3: 255/);
  await field("From").fill("7");
  await click(field("To"));
  await page.keyboard.press("Control+A");
  await page.keyboard.type("300\n", { delay: 100 });
  await until(() => page.locator(".ticks").innerText(), /^7\s.*\s300$/s);

  await visit("view?path=height.tif")
    .then(() => see("height.tif"))
    .then(tilesShown);
  await page.locator(".map").click();
  await until(value, /^2245 m$/);
  await until(() => page.locator(".scale-bar").textContent(), /^\d+ m$/);

  await open("Files").then(() => open("stack/"));
  await press("Find the ground's motion");
  await see("motion would be made").then(() => picture("planned"));
  await press("Run");
  await page.locator("h1 .state.done").waitFor();
  await open("motion")
    .then(() => open("velocity.tif"))
    .then(tilesShown);
  await page.locator(".map").click();
  await press("Compare").then(() => clickMap(300, 150));
  await page.locator(".series .u-series").nth(3).waitFor();
  await press("Profile")
    .then(() => clickMap(200, 290))
    .then(() => clickMap(700, 300));
  await page.locator(".profile canvas").waitFor();
  await press("Reference").then(() => clickMap(300, 150));
  await until(value, /^0 mm\/yr$/);
  await picture("compared");
  await field("Date").focus();
  await page.keyboard.press("End");
  await until(value, /^0 mm$/);
  await page.mouse.move(400, 400).then(() => page.mouse.wheel(0, -120));
  await until(() => page.url(), /&at=/);
  const shown = () =>
    page
      .locator(".pile")
      .innerText()
      .then(async (text) => text + (await page.locator(".scale-bar").textContent()));
  await page.mouse.move(0, 0).then(() => page.waitForFunction(() => !document.querySelector("[aria-busy=true]")));
  const before = await shown();
  await page.reload();
  await page
    .locator(".series canvas")
    .waitFor()
    .then(() => page.locator(".profile canvas").waitFor());
  await until(value, /^0 mm$/).then(() => picture("date"));
  assert.equal(await shown(), before);
  const [download] = await Promise.all([page.waitForEvent("download"), open("Download CSV")]);
  console.log(readFileSync(await download.path(), "utf8").trim());
  assert.deepEqual(errors, []);

  // The labels are a page's last request. A file that goes before it gives no page at all.
  await Promise.all([page.waitForResponse(/\/labels\?path=marks/), visit("view?path=marks.tif&at=100,100,3")]);
  await tilesShown();
  rmSync(`${folder}/served/marks.tif`);
  await field("From")
    .fill("1")
    .then(() => field("From").blur());
  await page.locator(".map .fault", { hasText: "there is no marks.tif" }).waitFor();
});
