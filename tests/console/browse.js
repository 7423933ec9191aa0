// Goes through all pages, from an upload to a time series. Prints the pixel that it has read.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import {
  answer,
  enter,
  errors,
  folder,
  open,
  page,
  picture,
  press,
  see,
  session,
  tilesShown,
  visit,
} from "./person.js";

await session(async () => {
  await open("Workflows");
  await see("No workflows yet").then(() => picture("workflows-empty"));
  await open("Runs");
  await see("Nothing has run yet").then(() => picture("runs-empty"));

  await open("Files");
  await press("New folder").then(() => answer("Create", "slcs"));
  await open("slcs/");
  await see("This folder is empty").then(() => picture("files-empty"));
  const dates = readdirSync(`${folder}/stack`).filter((name) => name.endsWith(".tif"));
  await page.locator("input[type=file]").setInputFiles(dates.map((name) => `${folder}/stack/${name}`));
  await see(`${dates.length}, from 20200101`).then(() => picture("files"));
  await page.locator("input[type=file]").setInputFiles(`${folder}/stack/${dates[0]}`);
  await see(`Replace ${dates[0]}?`).then(() => answer("Keep"));

  await open("Workflows");
  await press("New workflow").then(() => answer("Create", "motion"));
  await see("No steps yet").then(() => picture("editor-empty"));
  await page.getByLabel("TOML").fill("# Our valley\nversion = 1 # as documented\n");
  await page.getByLabel("Add a step").selectOption("displacement");
  await page.locator(".field.wrong[data-keys=inputs]").waitFor();
  await enter("inputs", "slcs");
  await enter("output", "motion");
  await page.getByText("Linking", { exact: true }).click();
  await enter("stride", "two");
  await page.locator(".field.wrong", { hasText: "invalid value 'two'" }).waitFor();
  await picture("editor-fault");
  await enter("stride", "");
  await page.getByLabel("Add a step").selectOption("export");
  await page.getByRole("heading", { name: "export" }).waitFor();
  await page.getByLabel("to", { exact: true }).selectOption("points");
  await enter("output", "points.gpkg");
  await page.waitForFunction(() => document.querySelector(".source textarea").value.includes("points.gpkg"));
  await picture("editor");
  await press("Run");
  await page
    .locator("h1 .state")
    .waitFor()
    .then(() => picture("run-going"));
  await page
    .locator("h1 .state.done")
    .waitFor()
    .then(() => picture("run"));
  assert.match(readFileSync(`${folder}/served/motion.toml`, "utf8"), /^# Our valley\nversion = 1 # as documented\n/);

  await open("motion");
  await open("velocity.tif").then(tilesShown);
  await page.locator(".map").click();
  await page.locator(".series canvas").waitFor();
  await page
    .locator(".series .u-over")
    .hover({ position: { x: (await page.locator(".series .u-over").boundingBox()).width - 2, y: 50 } });
  await page.waitForFunction(() => document.querySelector(".u-value").textContent.length > 4);
  await picture("velocity");
  const [row, col] = (await page.getByRole("heading", { name: /^Row/ }).textContent()).match(/\d+/g).map(Number);
  const [date, last] = await page.locator(".u-value").allTextContents();
  console.log(
    JSON.stringify({ row, col, velocity: await page.locator("#value").textContent(), date, last: Number(last) }),
  );

  await open("Files")
    .then(() => open("slcs/"))
    .then(() => open(dates[0]))
    .then(tilesShown)
    .then(() => picture("phase"));
  await open("Files")
    .then(() => open("scene.tif"))
    .then(tilesShown);
  await page.getByLabel("Segment borders").selectOption("labels.tif");
  await page.locator(".leaflet-layer + .leaflet-layer .leaflet-tile-loaded").first().waitFor();
  await picture("segments");
  await press("Cut into polygons");
  await see("segments.tif would be made");
  await press("Run");
  const [polygons] = await Promise.all([page.waitForEvent("download"), open("segments.gpkg")]);
  assert.match(readFileSync(await polygons.path(), "latin1"), /^SQLite format 3/);

  const odd = "<img src=x onerror=alert(1)>.txt";
  writeFileSync(`${folder}/served/${odd}`, "one\r\n");
  await open("Files").then(() => open(odd));
  await page.getByLabel("Text").fill("one\n<b>two</b>\n");
  writeFileSync(`${folder}/served/${odd}`, "another's\r\n");
  await press("Save").then(() => see("has changed since it was opened"));
  await answer("Replace").then(() => page.locator("button.primary:disabled").waitFor());
  assert.equal(readFileSync(`${folder}/served/${odd}`, "utf8"), "one\r\n<b>two</b>\r\n");
  await open("Files");
  await press("Rename", page.getByRole("row", { name: odd })).then(() => answer("Rename", "notes.txt"));
  await press("Delete", page.getByRole("row", { name: "notes.txt" }))
    .then(() => picture("delete"))
    .then(() => answer("Delete"));
  await page.getByRole("row", { name: "notes.txt" }).waitFor({ state: "detached" });

  for (const name of ["failing.toml", "slow.toml"]) renameSync(`${folder}/${name}`, `${folder}/served/${name}`);
  await open("Workflows");
  await press("Run", page.getByRole("row", { name: "failing.toml" }));
  await page.locator("h1 .state.failed").waitFor();
  await page.getByLabel("Log").selectOption("complain/complain.log");
  await page
    .locator("pre", { hasText: "<b>no luck</b>" })
    .waitFor()
    .then(() => picture("run-failed"));
  await open("Workflows");
  await press("Run", page.getByRole("row", { name: "slow.toml" }));
  await press("Cancel");
  await page.locator("h1 .state.cancelled").waitFor();
  await open("Workflows");
  await press("Schedule", page.getByRole("row", { name: "slow.toml" }));
  await page
    .locator(".state", { hasText: "scheduled" })
    .waitFor()
    .then(() => picture("workflows"));
  await press("Unschedule").then(() => see("not scheduled"));
  await open("Runs")
    .then(() => see("cancelled"))
    .then(() => picture("runs"));
  assert.deepEqual(errors, []);

  await visit("view?path=gone.tif");
  await see("there is no gone.tif").then(() => picture("missing"));
});
