// A hub with sign-on, against a real OpenID Connect provider, and the people who use it.

import type { Methods, TaskEvent } from "@tiller/protocol";
import { once } from "node:events";
import { rename, writeFile } from "node:fs/promises";
import { createServer, type RequestListener } from "node:http";
import type { AddressInfo } from "node:net";
import * as path from "node:path";
import { setTimeout } from "node:timers/promises";
import { pathToFileURL } from "node:url";
import type { Page } from "playwright-core";
import { pathFromEnv } from "../editor/rig/programs";
import { Dashboard, newPage, scenario, type Served } from "./rig";

export const FORBIDDEN = -32003;
const CLIENT = { clientId: "tiller", clientSecret: "a secret of the hub's & the provider's" };

/** Each login's claims. Any other login has only its subject. */
const ACCOUNTS: Record<string, object> = {
  admin: { name: "An Admin", email: "Admin@Example.com", email_verified: true },
  member: { name: "A Member", email: "member@example.com", email_verified: true, groups: ["all", "engineers"] },
  other: { email: "other@example.com", email_verified: true, groups: ["engineers"] },
  viewer: { name: "A <b>Viewer</b>", email: "viewer@example.com", email_verified: true },
  unverified: { email: "admin@example.com", email_verified: false },
  outsider: { email: "outsider@notexample.com", email_verified: true, groups: ["Engineers"] },
};

type Provider = new (issuer: string, configuration: object) => { callback(): RequestListener };

export function sharedScenario(name: string, body: (hub: SharedHub, dashboard: Dashboard) => Promise<void>) {
  scenario(name, async (dashboard) => {
    const entry = path.join(pathFromEnv("OIDC_PROVIDER", "the oidc-provider package"), "lib/index.js");
    const { default: Provider } = (await import(pathToFileURL(entry).href)) as { default: Provider };
    const server = createServer().listen(0, "127.0.0.1");
    await once(server, "listening");
    // By another name than the hub's, so that the two are different sites with different cookies.
    const hub = new SharedHub(dashboard, `http://localhost:${(server.address() as AddressInfo).port}`);
    try {
      await hub.configure();
      hub.served = await dashboard.serve();
      const redirect_uris = [`${hub.served.url}/sign-on/callback`];
      const provider = new Provider(hub.issuer, {
        clients: [{ client_id: CLIENT.clientId, client_secret: CLIENT.clientSecret, redirect_uris }],
        claims: { email: ["email", "email_verified"], profile: ["name"], groups: ["groups"] },
        pkce: { required: () => true },
        findAccount: (_: unknown, sub: string) => ({ accountId: sub, claims: () => ({ sub, ...hub.accounts[sub] }) }),
      });
      server.on("request", provider.callback());
      await keepOnThisMachine(dashboard.page);
      await body(hub, dashboard);
    } finally {
      await Promise.all(hub.pages.map((page) => page.close()));
      server.close().closeAllConnections();
    }
  });
}

/** The provider's own pages ask for a font. */
async function keepOnThisMachine(page: Page): Promise<void> {
  await page.route(/^https:/, (route) => route.abort());
}

export class SharedHub {
  readonly accounts = structuredClone(ACCOUNTS);
  readonly pages: Page[] = [];
  served!: Served;

  constructor(
    private readonly dashboard: Dashboard,
    readonly issuer: string,
  ) {}

  get file(): string {
    return path.join(this.dashboard.home, ".tiller", "sign-on.json");
  }

  async configure(change: object = {}, member: object = {}): Promise<void> {
    const folders = [this.dashboard.folder];
    const people = [
      { email: "admin@example.com", role: "admin" },
      { group: "engineers", role: "member", folders, ...member },
      { subject: "1234", role: "viewer" },
      { email: "*@example.com", role: "viewer", folders },
    ];
    // The hub may read it at any moment.
    const text = JSON.stringify({ issuer: this.issuer, ...CLIENT, scopes: ["groups"], people, ...change });
    await writeFile(`${this.file}.new`, text);
    await rename(`${this.file}.new`, this.file);
  }

  /** Fills in the provider's forms, and waits until the browser is back. */
  async logIn(page: Page, login: string): Promise<void> {
    await page.locator("[name=login]").fill(login);
    await page.locator("[name=password]").fill("any");
    await page.getByRole("button", { name: "Sign-in" }).click();
    const isBack = page.waitForURL(`${this.served.url}/**`);
    const consent = page.getByRole("button", { name: "Continue" });
    await Promise.any([isBack, consent.click()]);
    await isBack;
  }

  /** A browser of their own, which has been through the sign-on. */
  async visit(login: string): Promise<Dashboard> {
    const page = await newPage();
    this.pages.push(page);
    const dashboard = new Dashboard(page, this.dashboard.scratch);
    await dashboard.useFreshBundle();
    await keepOnThisMachine(page);
    await page.goto(`${this.served.url}/sign-on`);
    await this.logIn(page, login);
    return dashboard;
  }

  /** Their own client of the protocol, in the project. */
  async client(login: string): Promise<Client> {
    const client = await Client.open((await this.visit(login)).page);
    await client.call("initialize", { capabilities: {}, rootUri: pathToFileURL(this.dashboard.folder).href });
    return client;
  }
}

interface Answer {
  result?: unknown;
  error?: { code: number; message: string };
}

const OPEN_SOCKET = `new Promise((resolve, reject) => {
  const socket = (window.socket = new WebSocket("ws://" + location.host + "/hub"));
  window.ask = (text, id) => new Promise((answer) => {
    socket.onclose = () => answer({ error: { code: 0, message: "closed" } });
    socket.onmessage = ({ data }) => JSON.parse(data).id === id && answer(JSON.parse(data));
    socket.readyState === WebSocket.OPEN ? socket.send(text) : socket.onclose();
  });
  socket.onopen = () => resolve();
  socket.onerror = () => reject(new Error("refused"));
})`;

/** A socket beside the page's own, which sends what the page would not. */
export class Client {
  private lastId = 0;

  private constructor(readonly page: Page) {}

  static async open(page: Page): Promise<Client> {
    await page.evaluate(OPEN_SOCKET);
    return new Client(page);
  }

  raw(text: string, id: number | null): Promise<Answer> {
    return this.page.evaluate(`ask(${JSON.stringify(text)}, ${id})`);
  }

  try(method: string, params: unknown): Promise<Answer> {
    const id = ++this.lastId;
    return this.raw(JSON.stringify({ jsonrpc: "2.0", id, method, params }), id);
  }

  async call<M extends keyof Methods>(method: M | "initialize", params: object): Promise<Methods[M]["result"]> {
    const { result, error } = await this.try(method, params);
    if (error) throw new Error(`${method}: ${error.message}`);
    return result as Methods[M]["result"];
  }

  /** Approves all that the task asks, and returns its events once its turn has ended. */
  async finish(taskId: string): Promise<TaskEvent["event"][]> {
    for (; ; await setTimeout(20)) {
      const events = (await this.call("task/open", { taskId })).map(({ event }) => event);
      const last = events.at(-1);
      if (last?.type === "turnEnded") return events;
      if (last?.type !== "approvalRequested") continue;
      await this.call("approval/respond", { taskId, approvalId: last.approvalId, decision: "approve" });
    }
  }

  async asked(taskId: string): Promise<string> {
    for (; ; await setTimeout(20)) {
      const last = (await this.call("task/open", { taskId })).at(-1)?.event;
      if (last?.type === "approvalRequested") return last.approvalId;
    }
  }
}
