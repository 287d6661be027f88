import type { ExportFormat, TaskSummary } from "@tiller/protocol";
import { useState } from "preact/hooks";
import { Allowed } from "../controls/Allowed";
import { Choice } from "../controls/Choice";
import { Dialog } from "../controls/Dialog";
import { IconButton } from "../controls/Icon";
import { LineEditor } from "../controls/LineEditor";
import { Notice } from "../controls/Notice";
import { formatAge, formatCost } from "../format";
import { useStore } from "../state/hooks";

const FORMATS: Record<ExportFormat, string> = {
  md: "Markdown",
  html: "HTML",
  json: "JSON, with every call and approval",
};

export function TaskItem({
  task,
  showFolder,
  onChange,
}: {
  task: TaskSummary;
  showFolder?: boolean;
  onChange: () => void;
}) {
  const store = useStore();
  const [doing, setDoing] = useState<"rename" | "export" | "delete">();
  const { taskId, title } = task;
  const close = () => setDoing(undefined);
  const finish = (action: Promise<unknown>) => {
    close();
    void action.then(onChange);
  };

  if (doing === "rename") {
    return (
      <li>
        <LineEditor
          label="Title"
          action="Rename"
          initial={title}
          onSubmit={(text) => finish(store.request("task/rename", { taskId, title: text }))}
          onCancel={close}
        />
      </li>
    );
  }

  const status = store.waiting.has(taskId) ? "Waiting for you" : !task.ended && !task.damage && "Running";
  return (
    <li>
      <button class="task" title={title} onClick={() => void store.open(taskId)}>
        <span class="clip">{title}</span>
        <small class="muted clip">
          {status && <strong>{status} · </strong>}
          {formatAge(task.updated)} · {formatCost(task.usage.cost)}
          {task.person && ` · ${task.person}`}
        </small>
        {showFolder && <small class="muted clip">{task.folder}</small>}
      </button>
      {task.damage && <Notice tone="error" text={task.damage} />}
      <div class="row-actions">
        <Allowed to="task/rename" on={task}>
          <IconButton icon="edit" label="Rename" onClick={() => setDoing("rename")} />
          <IconButton icon="repo-forked" label="Fork" onClick={() => void store.fork(taskId)} />
        </Allowed>
        <IconButton icon="export" label="Export" onClick={() => setDoing("export")} />
        <Allowed to="task/delete">
          <IconButton icon="trash" label="Delete" onClick={() => setDoing("delete")} />
        </Allowed>
      </div>
      {doing === "export" && <ExportDialog task={task} onClose={close} />}
      {doing === "delete" && (
        <Dialog
          title="Delete this task?"
          action="Delete"
          onConfirm={() => finish(store.delete(taskId))}
          onClose={close}
        >
          <p>“{title}” and its checkpoints are deleted for good. Your files stay as they are.</p>
        </Dialog>
      )}
    </li>
  );
}

function ExportDialog({ task: { taskId, title }, onClose }: { task: TaskSummary; onClose: () => void }) {
  const store = useStore();
  const [format, setFormat] = useState<ExportFormat>("md");

  async function save() {
    onClose();
    const text = await store.request("task/export", { taskId, format });
    const stem =
      title
        .toLowerCase()
        .match(/[\p{L}\p{N}]+/gu)
        ?.slice(0, 6)
        .join("-") ?? "task";
    if (text !== undefined) await store.request("host/saveFile", { name: `${stem}.${format}`, text });
  }
  return (
    <Dialog title="Export this task" action="Export" onConfirm={() => void save()} onClose={onClose}>
      <Choice label="Format" options={FORMATS} value={format} onChange={setFormat} />
    </Dialog>
  );
}
