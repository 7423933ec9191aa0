// Edits workflows and files at a human speed, over a slow link that also fails.

import assert from "node:assert/strict";
import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { answer, click, enter, field, folder, open, page, picture, press, see, session, slowDown } from "./person.js";
import { until, visit } from "./person.js";

const saved = (name) => readFileSync(`${folder}/served/${name}`, "utf8");
const toml = () => field("TOML").inputValue();
const box = (name) => click(page.locator(".graph g", { has: page.locator(".name", { hasText: name }) }));
const ended = (state) => page.locator(`h1 .state.${state}`).waitFor();
const wrong = (keys) => page.locator(`.field.wrong[data-keys="${keys}"]`).waitFor();

await session(async () => {
  await slowDown();
  await visit("edit?path=w.toml");

  // Each click also ends the typing in a field, whose answer comes while the button is down.
  await field("output").fill("./new.tif");
  await box("table");
  await until(() => field("inputs").inputValue(), /^\.\/new\.tif\nscene\.tif$/);
  await field("output").fill("typed.csv");
  let isAsked = false;
  page.once("dialog", (dialog) => ((isAsked = true), dialog.dismiss()));
  await page.evaluate(() => location.reload());
  await until(() => String(isAsked), /true/);
  await press("Save", page, { clickCount: 2, delay: 40 });
  await until(() => saved("w.toml"), /typed\.csv/);
  await page.locator("button:disabled", { hasText: "Save" }).waitFor();
  assert.equal(await page.locator("dialog").count(), 0);

  const whole = await toml();
  await press("Remove step");
  await until(toml, /^(?![^]*features)[^]*# one row each/);
  await press("Undo");
  await until(toml, /features/);
  assert.equal(await toml(), whole);

  await box("table");
  await page.route("**/workflow/check*", (route) => route.abort(), { times: 1 });
  await enter("output", "after-a-failure.csv");
  await see("The console does not answer");
  await press("Run").then(() => ended("done"));
  assert.ok(existsSync(`${folder}/served/after-a-failure.csv`));
  await page.getByRole("heading", { name: /^Process 0 on \S/ }).waitFor();
  await press("Run again").then(() => see("up to date"));
  await ended("done").then(() => open("new.tif"));
  await page.locator(".leaflet-tile-loaded").first().waitFor();

  await visit("edit?path=w.toml");
  await enter("cron", "0 0 29 2 *").then(() => wrong("trigger.time-zone"));
  await enter("time-zone", "UTC");
  await see(/Once scheduled, it waits for \d{4}-02-29 00:00:00 UTC/);
  await press("Schedule").then(() => see(/It waits for/));
  await press("Unschedule").then(() => see(/Once scheduled/));
  await enter("inputs", "absent.tif");
  await page.locator(".field.doubtful", { hasText: "there is no absent.tif" }).waitFor();
  await click(page.getByText("Order and repetition"));
  await enter("file", "scene*.tif").then(() => wrong("output"));
  assert.equal(await field("inputs").inputValue(), "");
  await picture("editor-each");
  await press("Save");
  await page.locator("button:disabled", { hasText: "Save" }).waitFor();

  await visit("edit?path=five.toml");
  await press("Run").then(() => ended("failed"));
  await see("4 of 5 done, 1 failed");
  await open("copies").then(() => open("a.txt"));
  await visit("edit?path=slow.toml");
  await press("Run").then(() => ended("running"));
  await press("Cancel", page, { delay: 1500 }).then(() => ended("cancelled"));

  await visit("files?path=in");
  const texts = ["a.txt", "z.txt"].map((name) => ({ name, mimeType: "text/plain", buffer: Buffer.from("new") }));
  await see("a.txt");
  await page.locator("input[type=file]").setInputFiles(texts);
  await answer("Keep");
  const row = page.getByRole("row", { name: "z.txt" });
  await press("Delete", row);
  await page
    .locator("dialog")
    .waitFor()
    .then(() => page.keyboard.press("Enter"));
  await press("Move", row).then(() => answer("Move", "/kept/"));
  await row.waitFor({ state: "detached" });
  assert.deepEqual([saved("in/a.txt"), saved("kept/z.txt")], ["a", "new"]);

  writeFileSync(`${folder}/served/broken/20200113.tif`, readFileSync(`${folder}/served/scene.tif`));
  await visit("files?path=broken");
  await page
    .locator(".card", { hasText: "Not a usable stack" })
    .getByText(/20200113/)
    .waitFor();
});
