// Connectors, from the page.

import assert from "node:assert/strict";
import { once } from "node:events";
import { createServer } from "node:http";
import type { AddressInfo } from "node:net";
import { after } from "node:test";
import type { Connector } from "@tiller/protocol";
import { scenario } from "./rig";

const TOKEN = "7000:right";
const message = {
  message_id: 1,
  chat: { id: 5, type: "private" },
  from: { id: 5 },
  text: "What is <b>in</b> the cart?",
};
const updates = [[{ update_id: 1, message }]];

/** As much of Telegram as one message needs. Later polls are left waiting. */
const telegram = createServer((request, response) => {
  const answer = (result: unknown) => response.end(JSON.stringify({ ok: true, result }));
  if (!request.url?.includes(TOKEN)) response.writeHead(401).end('{"description": "Unauthorized"}');
  else if (!request.url.endsWith("getUpdates")) answer({ id: 7000, username: "shop_bot", message_id: 2 });
  else if (updates.length > 0) answer(updates.pop());
});
after(() => telegram.close().closeAllConnections());

scenario("a connector is started, leads to its thread's task, and is stopped", async (dashboard) => {
  const { page } = dashboard;
  await once(telegram.listen(0, "127.0.0.1"), "listening");
  await dashboard.script([{ text: "Two apples." }]);
  await dashboard.open("Connectors");
  await dashboard.button("New connector").click();
  await page.getByText("More", { exact: true }).click();
  await dashboard.field("API address").fill(`http://127.0.0.1:${(telegram.address() as AddressInfo).port}`);
  await dashboard.field("Bot token").fill("7000:wrong");
  await dashboard.button("Connect").click();
  await dashboard.sees("whoever finds this bot");
  await dashboard.field("Allowed users").fill("5, 6");
  await dashboard.button("Connect").click();
  await dashboard.sees("refused the credentials");
  await dashboard.screenshot("connector-form");
  await dashboard.field("Bot token").fill(TOKEN);
  await dashboard.button("Connect").click();

  const card = page.getByRole("listitem", { name: "telegram:shop_bot" });
  await dashboard.sees("Connected", card);
  const [made] = await dashboard.json<Connector[]>("connect", "--list");
  assert.deepEqual([made?.folder, made?.spec.allowedUserIds], [dashboard.folder, ["5", "6"]]);
  await card.getByText("Threads").click();
  await dashboard.sees(message.text, card);
  await dashboard.screenshot("connectors");
  await card.getByRole("button", { name: /the cart/ }).click();
  await dashboard.sees("Two apples.", page.getByRole("log"));

  await dashboard.go("Connectors");
  await dashboard.button("Disconnect", card).click();
  await dashboard.button("Disconnect", page.getByRole("dialog")).click();
  await card.waitFor({ state: "detached" });
});
