// Uses the console as a person would: ADDRESS FOLDER, where FOLDER has served/, and things to put there.
// Prints the pixel that it has read. With SWATHFLOW_TEST_PICTURES, leaves a screenshot of each page there.

import assert from "node:assert/strict";
import { readFileSync, readdirSync, renameSync, writeFileSync } from "node:fs";
import { chromium } from "playwright-core";

const [address, folder, executablePath] = process.argv.slice(2);
const args = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"];
const browser = await chromium.launch({ executablePath, args });
const page = await browser.newPage({ viewport: { width: 1366, height: 768 } });
page.setDefaultTimeout(60_000);
const errors = [];
page.on("console", (message) => message.type() === "error" && errors.push(message.text()));
page.on("pageerror", (error) => errors.push(error.stack));
page.on("request", (request) => assert.match(request.url(), /^(data:|http:\/\/127\.0\.0\.1:)/));

const press = (name, within = page) => within.getByRole("button", { name, exact: true }).click();
const open = (name) => page.getByRole("link", { name, exact: true }).first().click();
const see = (text) => page.getByText(text).first().waitFor();
const enter = async (label, text) => {
  await page.getByLabel(label, { exact: true }).fill(text);
  await page.getByLabel(label, { exact: true }).blur();
};
const answer = async (action, text) => {
  if (text) await page.locator("dialog input").fill(text);
  await press(action, page.locator("dialog"));
};
const tilesShown = () =>
  page.waitForFunction(
    () => document.querySelector(".leaflet-tile") && !document.querySelector(".leaflet-tile:not(.leaflet-tile-loaded)"),
  );
const picture = async (name) => {
  const pictures = process.env.SWATHFLOW_TEST_PICTURES;
  if (pictures) await page.waitForTimeout(500).then(() => page.screenshot({ path: `${pictures}/${name}.png` }));
};

try {
  await page.goto(address);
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
  await see(`Replace ${dates[0]}?`).then(() => answer("Cancel"));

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
  await page.getByText("Options", { exact: true }).click();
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
  await page
    .locator(".leaflet-tile-loaded[src*=borders]")
    .first()
    .waitFor()
    .then(() => picture("segments"));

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

  await page.goto(address.replace(/\?.*/, "#/view?path=gone.tif"));
  await see("there is no gone.tif").then(() => picture("missing"));
} catch (error) {
  await picture("stuck");
  console.error(errors, await page.locator("body").innerText());
  throw error;
} finally {
  await browser.close();
}
