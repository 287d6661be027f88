import { Images } from "../content/Images";
import { Markdown } from "../content/Markdown";
import { Allowed } from "../controls/Allowed";
import { Fold } from "../controls/Fold";
import { Icon, IconButton } from "../controls/Icon";
import { Notice } from "../controls/Notice";
import { useStore } from "../state/hooks";
import type { Row, RowOf } from "../state/task";
import { Problems } from "./Problems";
import { ToolStep } from "./ToolStep";

interface RowProps<R> {
  row: R;
  taskId: string;
  running: boolean;
}

export function RowView({ row, ...task }: RowProps<Row>) {
  switch (row.kind) {
    case "prompt":
      return <Prompt row={row} {...task} />;
    case "reply":
      return <Reply {...row} />;
    case "tool":
      return (
        <>
          <ToolStep {...row} taskId={task.taskId} />
          {row.problems && <Problems problems={row.problems} />}
          {row.objection && <Answer text={row.objection} />}
        </>
      );
    case "question":
      return <Question {...row} />;
    case "checkpoint":
      return <Checkpoint row={row} {...task} />;
    case "notice":
      return <Notice {...row} />;
  }
}

function Prompt(props: RowProps<RowOf<"prompt">>) {
  const { text, images, steering } = props.row;
  return (
    <article class="prompt" aria-label="Your message">
      <p>{text}</p>
      <Images images={images} />
      {steering && <small class="muted">Goes with the next request</small>}
      <div class="row-actions">
        <StepActions {...props} subject="one prompt" restore={{ icon: "edit", label: "Edit and resend" }} />
      </div>
    </article>
  );
}

function Checkpoint(props: RowProps<RowOf<"checkpoint">>) {
  const { files, fileCount } = props.row;
  const subject = fileCount > 1 ? `${fileCount} files` : (files[0] ?? "only files that checkpoints leave out");
  return (
    <div class="checkpoint" role="group" aria-label={`Checkpoint: ${subject}`}>
      <Icon name="git-commit" />
      <span class="clip" title={files.join("\n")}>
        Checkpoint · {subject}
      </span>
      <hr />
      <StepActions {...props} subject={subject} restore={{ icon: "discard", label: "Restore" }} />
    </div>
  );
}

/** What can be done at a point that the task can go back to. */
function StepActions({
  row: { seq },
  taskId,
  running,
  subject,
  restore,
}: RowProps<Row> & { subject: string; restore: { icon: string; label: string } }) {
  const store = useStore();
  return (
    <>
      <IconButton
        icon="diff"
        label="Compare"
        onClick={() => void store.request("host/openChanges", { taskId, seq, title: `Changes: ${subject}` })}
      />
      <Allowed to="checkpoint/restore" on={store.task}>
        <IconButton icon="repo-forked" label="Fork from here" onClick={() => void store.fork(taskId, seq)} />
        <IconButton
          {...restore}
          disabled={running}
          onClick={() => store.set({ restoring: { type: "step", seq, files: true, task: true } })}
        />
      </Allowed>
    </>
  );
}

function Reply({ text, reasoning, streaming }: RowOf<"reply">) {
  return (
    <>
      {reasoning && (
        <Fold
          class="reasoning"
          summary={
            <>
              <Icon name="lightbulb" />
              {streaming && !text ? "Thinking…" : "Reasoning"}
            </>
          }
        >
          <Markdown text={reasoning} streaming={streaming} />
        </Fold>
      )}
      {text && <Markdown text={text} streaming={streaming} />}
    </>
  );
}

function Question({ question, options, answer, open }: RowOf<"question">) {
  const store = useStore();
  return (
    <section class={open ? "card asking" : "card"} aria-label="Question">
      <Markdown text={question} />
      {open &&
        store.may("task/send", store.task) &&
        options.map((option) => (
          <button key={option} class="option" onClick={() => void store.send(option)}>
            {option}
          </button>
        ))}
      {answer && <Answer text={answer} />}
    </section>
  );
}

function Answer({ text }: { text: string }) {
  return (
    <p class="notice">
      <Icon name="comment" />
      <span>{text}</span>
    </p>
  );
}
