import { Allowed } from "../controls/Allowed";
import { IconButton } from "../controls/Icon";
import { formatCost, formatTokens } from "../format";
import { useStore } from "../state/hooks";
import type { EventOf, Task } from "../state/task";

/** What the task has used, and the actions on all of it. */
export function TaskBar({ task }: { task: Task }) {
  const store = useStore();
  const compare = () => void store.request("host/openChanges", { taskId: task.id, title: `Changes: ${task.title}` });
  return (
    <div class="task-bar">
      <div class="usage">{task.usage ? <Usage {...task.usage} /> : "Nothing used yet"}</div>
      <IconButton
        icon="diff-multiple"
        label="Compare the whole task"
        disabled={!task.hasCheckpoints}
        onClick={compare}
      />
      <Allowed to="checkpoint/restore" on={task}>
        <IconButton
          icon="discard"
          label="Undo"
          disabled={task.running || !(task.hasCheckpoints || task.restores.size > 0)}
          onClick={() => store.set({ restoring: { type: "undo" } })}
        />
        <IconButton
          icon="redo"
          label="Redo"
          disabled={task.running || !task.restores.has("undo")}
          onClick={() => store.set({ restoring: { type: "redo" } })}
        />
      </Allowed>
    </div>
  );
}

function Usage({ request, total, contextWindow, budget }: EventOf<"usage">) {
  const used = request.inputTokens + request.cacheReadTokens + request.cacheWriteTokens + request.outputTokens;
  const tokens = [
    `${formatTokens(total.inputTokens + total.cacheWriteTokens)} tokens in`,
    `${formatTokens(total.cacheReadTokens)} from the cache`,
    `${formatTokens(total.outputTokens)} out`,
  ];
  return (
    <>
      <label title={`Context used: ${formatTokens(used)} of ${formatTokens(contextWindow)} tokens`}>
        <progress aria-label="Context used" value={used} max={contextWindow} />
        {Math.round((100 * used) / contextWindow)}%
      </label>
      <span class="clip" title={tokens.join(", ")}>
        {formatCost(total.cost, budget)}
      </span>
    </>
  );
}
