import { useMemo } from "preact/hooks";
import { Icon, IconButton } from "../controls/Icon";
import { useStore } from "../state/hooks";
import type { Row, Task } from "../state/task";
import { RowView } from "./rows";
import { useScrollWindow } from "./useScrollWindow";

export function Transcript({ task }: { task: Task }) {
  const { ref, start, end, following, onScroll, turnPage, follow } = useScrollWindow(task.rows.length, task.seq);
  return (
    <div class="transcript">
      <div ref={ref} class="rows" role="log" aria-label="Transcript" aria-live="off" tabIndex={0} onScroll={onScroll}>
        {start > 0 && (
          <button class="pager" onClick={() => turnPage(-1)}>
            Show earlier steps
          </button>
        )}
        {task.rows.slice(start, end).map((row) => (
          <CachedRow key={row.seq} row={row} taskId={task.id} running={task.running} />
        ))}
        {end < task.rows.length ? (
          <button class="pager" onClick={() => turnPage(1)}>
            Show later steps
          </button>
        ) : (
          <NextStep task={task} />
        )}
      </div>
      {!following && <IconButton icon="arrow-down" label="Jump to the latest" onClick={follow} />}
    </div>
  );
}

/** Preact skips an element that it has already drawn. */
function CachedRow({ row, taskId, running }: { row: Row; taskId: string; running: boolean }) {
  return useMemo(
    () => (
      <div class="row">
        <RowView row={row} taskId={taskId} running={running} />
      </div>
    ),
    [row, taskId, running],
  );
}

/** The transcript's last line: that work goes on, or the obvious way to carry on. */
function NextStep({ task }: { task: Task }) {
  const store = useStore();
  if (task.running) {
    if (task.approvals.length > 0 || task.question) return null;
    return (
      <p class="notice">
        <Icon name="loading" />
        Working…
      </p>
    );
  }
  if (!store.may("task/send", task)) return null;
  if (!task.ended || (task.ended === "completed" && task.mode === "act")) return null;

  async function carryOutPlan() {
    if (await store.setMode("act")) await store.send("Carry out the plan.");
  }
  return (
    <div class="buttons">
      {task.ended === "completed" ? (
        <button class="primary" onClick={() => void carryOutPlan()}>
          Switch to Act and do it
        </button>
      ) : (
        <button onClick={() => void store.send("Continue.")}>Continue</button>
      )}
    </div>
  );
}
