// Batches, from the page.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { cp } from "node:fs/promises";
import { commitProject, edit, FILES, FIX, FIXED } from "../editor/rig/project";
import { scenario } from "./rig";

scenario("a batch is started, gives a patch that applies, and is cancelled", async (dashboard) => {
  const { page, folder } = dashboard;
  commitProject(folder);
  await cp(folder, `${folder}-eu`, { recursive: true });
  await dashboard.script([
    { when: ["shop-eu"], text: "Looking", hang: true },
    { calls: [edit(FIX)] },
    { text: "The total now counts **quantities**." },
  ]);
  await dashboard.open("Batches");
  await dashboard.button("New batch").click();
  await dashboard.field("Prompt").fill("Fix the cart's total");
  const repositories = page.getByRole("textbox", { name: "Repositories" });
  await repositories.fill("absent");
  await dashboard.button("Start").click();
  await dashboard.sees("there is no folder");
  await repositories.fill(`.\n\n ../shop-eu \n`);
  await dashboard.screenshot("batch-form");
  await dashboard.button("Start").click();

  await dashboard.sees("1 changed, 1 running");
  await dashboard.list("Repositories").getByText("shop", { exact: true }).click();
  await dashboard.sees("quantities");
  await dashboard.screenshot("batches");
  const download = page.waitForEvent("download");
  await dashboard.button("Save the patch").click();
  assert.deepEqual(await dashboard.files(), FILES);
  execFileSync("git", ["apply", await (await download).path()], { cwd: folder });
  assert.deepEqual(await dashboard.files(), FIXED);

  await dashboard.button("Cancel the batch").click();
  await dashboard.sees("1 changed, 1 cancelled");
});
