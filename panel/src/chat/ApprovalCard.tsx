import type { Approval, RespondToApproval } from "@tiller/protocol";
import { useState } from "preact/hooks";
import { Diff, DiffSize } from "../content/Diff";
import { IconButton } from "../controls/Icon";
import { LineEditor } from "../controls/LineEditor";
import { Notice } from "../controls/Notice";
import { useStore } from "../state/hooks";

interface ApprovalCardProps {
  taskId: string;
  approval: Approval;
  /** The hunks to accept. Absent means all. */
  hunks?: number[];
  onHunks: (hunks: number[] | undefined) => void;
}

/** It never takes focus, so that a key meant for something else cannot answer it. */
export function ApprovalCard({ taskId, approval, hunks, onHunks }: ApprovalCardProps) {
  const store = useStore();
  const [explaining, setExplaining] = useState(false);
  const [answered, setAnswered] = useState(false);
  const { approvalId, title, reason, command, change, always } = approval;
  const isAmended = store.isAmended(taskId, approvalId);

  function respond(answer: Omit<RespondToApproval, "taskId" | "approvalId">) {
    setAnswered(true);
    void store.respond({ taskId, approvalId, ...answer }).then(setAnswered);
  }

  return (
    <fieldset class="approval" aria-label="Approval" disabled={answered}>
      <header>
        <h2>{title}</h2>
        {change && !isAmended && <DiffSize change={change} />}
        {change && (
          <IconButton
            icon="diff"
            label="Open the diff"
            onClick={() => void store.request("host/openApproval", { taskId, approvalId })}
          />
        )}
      </header>
      {reason && <p class="muted">{reason}</p>}
      {command && <pre class="output">{command}</pre>}
      {change && !isAmended && <Diff change={change} kept={hunks} onKeep={onHunks} />}
      {isAmended && (
        <Notice tone="info" text="You changed this edit in the diff editor. Approving saves your version." />
      )}
      {explaining ? (
        <LineEditor
          label="What should Tiller do instead?"
          action="Reject"
          onSubmit={(text) => respond({ decision: "reject", reason: text })}
          onCancel={() => setExplaining(false)}
        />
      ) : (
        <>
          <div class="buttons">
            <button
              class="primary"
              disabled={hunks?.length === 0}
              onClick={() => respond({ decision: "approve", hunks })}
            >
              {hunks ? "Approve ticked" : "Approve"}
            </button>
            <button onClick={() => respond({ decision: "reject" })}>Reject</button>
            <IconButton icon="comment" label="Reject with a reason" onClick={() => setExplaining(true)} />
          </div>
          {always.length > 0 && !hunks && store.may("settings/update") && (
            <button class="link" onClick={() => respond({ decision: "approve", always: true })}>
              Always allow {always.join(", ")}
            </button>
          )}
        </>
      )}
    </fieldset>
  );
}
