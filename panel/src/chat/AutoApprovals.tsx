import type { AutoApprove, Setup } from "@tiller/protocol";
import { useState } from "preact/hooks";
import { Fold } from "../controls/Fold";
import { Icon } from "../controls/Icon";
import { useStore } from "../state/hooks";

const TOGGLES: Record<keyof AutoApprove, { short: string; label: string }> = {
  read: { short: "reads", label: "Read in the workspace" },
  readOutside: { short: "outside reads", label: "Read outside the workspace" },
  edit: { short: "edits", label: "Edit in the workspace" },
  editOutside: { short: "outside edits", label: "Edit outside the workspace" },
  command: { short: "commands", label: "Run commands in the sandbox" },
  mcp: { short: "MCP tools", label: "Use MCP tools" },
  browser: { short: "the web", label: "Fetch and browse the web" },
  yolo: { short: "everything", label: "Everything, with no sandbox" },
};
const OUTSIDE_SANDBOX: (keyof AutoApprove)[] = ["editOutside", "yolo"];
const KEYS = Object.keys(TOGGLES) as (keyof AutoApprove)[];
const CONFINED = KEYS.filter((key) => !["readOutside", "editOutside", "yolo"].includes(key));

export function AutoApprovals({ setup: { autoApprove: approved, managed, settings } }: { setup: Setup }) {
  const store = useStore();
  // A box shows its new state at once, and goes back if the server refuses it.
  const [pending, setPending] = useState<Partial<AutoApprove>>({});
  // The settings are everyone's, so a member's choice holds only for their connection.
  const maySave = store.may("settings/update");
  const shown = { ...approved, ...pending };
  const policy = managed.find(({ requiresSandbox }) => requiresSandbox);
  const isLocked = (key: keyof AutoApprove) => !!policy && OUTSIDE_SANDBOX.includes(key);

  async function change(autoApprove: Partial<AutoApprove>) {
    setPending(autoApprove);
    // A saved `yolo` would keep the other boxes on, and its own is locked.
    const kept = policy && settings.autoApprove.yolo ? shown : {};
    if (maySave) await store.updateSettings({ patch: { autoApprove: { ...kept, ...autoApprove } } });
    else {
      const setup = await store.request("policy/autoApprove", { autoApprove: { ...approved, ...autoApprove } });
      if (setup) store.set({ setup });
    }
    requestAnimationFrame(() => setPending({}));
  }

  const names = KEYS.filter((key) => (approved.yolo ? key === "yolo" : approved[key])).map((key) => TOGGLES[key].short);
  const summary = (
    <>
      <Icon name={approved.yolo ? "warning" : "shield"} />
      <span class="clip">Auto-approve: {names.join(", ") || "nothing"}</span>
    </>
  );
  return (
    <Fold class="auto-approvals" summary={summary}>
      <div class="choices">
        {(maySave ? KEYS : CONFINED).map((key) => (
          <label key={key} title={isLocked(key) ? `Locked by ${policy?.file ?? ""}` : undefined}>
            <input
              type="checkbox"
              checked={shown[key] && !isLocked(key)}
              disabled={isLocked(key)}
              onChange={(event) => void change({ [key]: event.currentTarget.checked })}
            />
            {TOGGLES[key].label}
            {isLocked(key) && <Icon name="lock" />}
          </label>
        ))}
      </div>
    </Fold>
  );
}
