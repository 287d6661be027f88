import type { CommandAction, Outcome } from "@tiller/protocol";
import { Diff, DiffSize } from "../content/Diff";
import { FileLink } from "../content/FileLink";
import { Images } from "../content/Images";
import { parseLocation } from "../content/location";
import { Fold } from "../controls/Fold";
import { Icon } from "../controls/Icon";
import { useStore } from "../state/hooks";
import type { RowOf } from "../state/task";

const ALLOWED: Record<string, string> = {
  user: "Approved by hand",
  yolo: "Allowed by YOLO mode",
  readOnly: "Allowed, as it only reads",
  alwaysAllow: "Always allowed",
};

const TOOLS: Partial<Record<string, { verb: string; icon: string; onFile?: true; open?: true }>> = {
  read_file: { verb: "Read", icon: "file", onFile: true },
  list_files: { verb: "List", icon: "folder" },
  search_files: { verb: "Search", icon: "search" },
  find_symbol: { verb: "Look up", icon: "search" },
  explore: { verb: "Explore", icon: "search" },
  skills: { verb: "Skill", icon: "book" },
  edit_file: { verb: "Edit", icon: "edit", onFile: true },
  write_file: { verb: "Write", icon: "new-file", onFile: true },
  edit_notebook: { verb: "Edit", icon: "edit", onFile: true },
  apply_patch: { verb: "Patch", icon: "edit" },
  run_command: { verb: "Run", icon: "terminal", open: true },
  check: { verb: "Check", icon: "beaker", open: true },
  web_fetch: { verb: "Fetch", icon: "globe" },
  browser: { verb: "Browser", icon: "browser" },
  job: { verb: "Job", icon: "server-process" },
};

const SETBACKS: Partial<Record<Outcome, string>> = { failed: "Failed", refused: "Refused", cancelled: "Stopped" };

export function ToolStep({
  taskId,
  callId,
  name,
  title,
  output,
  awaitsApproval,
  end,
}: RowOf<"tool"> & { taskId: string }) {
  const tool = TOOLS[name] ?? { verb: name, icon: "tools" };
  const setback = end && SETBACKS[end.outcome];
  const change = end?.change;
  const seconds = Math.round((end?.durationMs ?? 0) / 1000);

  const summary = (
    <>
      <Icon name={end ? tool.icon : awaitsApproval ? "question" : "loading"} />
      <span>{tool.verb}</span>
      <span class="subject clip" title={title}>
        {tool.onFile ? (
          <FileLink to={change ? { path: change.path } : parseLocation(title)}>{title}</FileLink>
        ) : (
          <code>{title}</code>
        )}
      </span>
      {setback ? <span class={`outcome ${end.outcome}`}>{setback}</span> : change && <DiffSize change={change} />}
    </>
  );
  return (
    <Fold class="tool" summary={summary} open={tool.open ?? (end?.images ? true : undefined)}>
      {change && <Diff change={change} />}
      {output && (!change || setback) && (
        <div class={tool.open ? "output tail" : "output"}>
          <pre>{output.trimEnd()}</pre>
        </div>
      )}
      <Images images={end?.images ?? []} />
      {name === "run_command" && !end && !awaitsApproval && <CommandControls taskId={taskId} callId={callId} />}
      {end?.allowedBy && name !== "check" && (
        <small class="muted">
          {ALLOWED[end.allowedBy] ?? `Allowed by auto-approve: ${end.allowedBy}`}
          {end.rules && `: ${end.rules.join(", ")}`}
          {seconds > 0 && ` · ${seconds} s`}
        </small>
      )}
    </Fold>
  );
}

function CommandControls(call: { taskId: string; callId: string }) {
  const store = useStore();
  const control = (action: CommandAction) => () => void store.request("command/control", { ...call, action });
  if (!store.may("command/control", store.task)) return null;
  return (
    <div class="buttons">
      <button title="End this command. Tiller goes on." onClick={control("stop")}>
        Stop command
      </button>
      <button title="Let it run while Tiller goes on." onClick={control("background")}>
        Background
      </button>
    </div>
  );
}
