// Work that passes between a member and an admin must not lend one the other's rights.

import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { call, commitProject, edit, FIX } from "../editor/rig/project";
import { sharedScenario } from "./sharedHub";

sharedScenario("a member's queued message does not follow an admin's turn", async (hub, dashboard) => {
  const model = await dashboard.script([{ calls: [edit(FIX)] }, { text: "Done.", repeats: true }]);
  const [member, admin] = [await hub.client("member"), await hub.client("admin")];
  const { taskId } = await member.call("task/start", { prompt: "Go." });
  await member.asked(taskId);
  await member.call("task/send", { taskId, text: "Left behind.", queue: true });
  await member.call("task/cancel", { taskId });

  await admin.call("task/send", { taskId, text: "More." });
  const isTold = async () => JSON.stringify(await admin.call("task/open", { taskId })).includes("left it there");
  while (!(await isTold())) await setTimeout(20);
  assert.doesNotMatch((await model.requests()).join(), /Left behind/);
});

sharedScenario("a team that an admin takes over takes its teammates along", async (hub, dashboard) => {
  const add = call("use_tool", { name: "team_add", arguments: { prompt: "Help." } });
  await dashboard.script([{ calls: [add] }, { text: "Done.", repeats: true }]);
  commitProject(dashboard.folder);
  const [member, admin] = [await hub.client("member"), await hub.client("admin")];
  const team = { name: "search", assignment: { prompt: "Go." } };
  await member.call("team/start", team);
  while ((await member.call("card/list", {})).length < 2) await setTimeout(20);
  await member.call("card/stop", { id: 1 });

  await admin.call("team/start", team);
  const { error } = await member.try("card/feedback", { id: 2, text: "More." });
  assert.match(error?.message ?? "", /belongs to admin@example.com/);
});

sharedScenario("a schedule keeps neither its secret nor an admin's settings for a member", async (hub, dashboard) => {
  await dashboard.script([{ text: "Done.", repeats: true }]);
  const [member, admin] = [await hub.client("member"), await hub.client("admin")];
  const spec = { name: "Nightly", prompt: "Look.", event: {}, workspaceRoot: dashboard.folder };
  const { scheduleId, webhook } = await member.call("schedule/create", { spec });
  const taken = await admin.call("schedule/update", { scheduleId, spec: { ...spec, allowNetwork: true } });
  assert.ok(webhook && taken.webhook);
  assert.notEqual(taken.webhook.secret, webhook.secret);

  await hub.configure({ people: [{ email: "admin@example.com", role: "member", folders: [dashboard.folder] }] });
  await assert.rejects(dashboard.tiller(["schedule", "trigger", scheduleId]), (error: object) =>
    JSON.stringify(error).includes("no longer an admin"),
  );
});
