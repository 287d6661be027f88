import { useState } from "preact/hooks";
import { Notice } from "../controls/Notice";
import { Amount, Input, TextArea } from "../controls/fields";
import { messageOf } from "../format";
import { HERE } from "../host";
import { useStore } from "../state/hooks";

export function BatchForm({ onClose }: { onClose: () => void }) {
  const store = useStore();
  const [prompt, setPrompt] = useState("");
  const [list, setList] = useState("");
  const [budget, setBudget] = useState<number>();
  const [branch, setBranch] = useState("");
  const [error, setError] = useState<string>();
  const [sending, setSending] = useState(false);

  function submit(event: Event) {
    event.preventDefault();
    setSending(true);
    const repositories = list.split("\n").filter((line) => line.trim());
    store.host
      .request("batch/start", { assignment: { ...HERE, prompt, budget }, repositories, branch: branch.trim() || null })
      .then(onClose, (failure: unknown) => (setSending(false), setError(messageOf(failure))));
  }

  return (
    <form aria-label="New batch" onSubmit={submit}>
      <TextArea label="Prompt" value={prompt} onText={setPrompt} />
      <TextArea label="Repositories" placeholder="A path or git URL on each line" value={list} onText={setList} />
      <div class="row">
        <Amount label="Budget ($ in all)" step="any" placeholder="20" amount={budget} onAmount={setBudget} />
        {store.may("settings/update") && (
          <Input label="Branch to push" placeholder="None" value={branch} onText={setBranch} />
        )}
      </div>
      <div role="alert">{error && <Notice tone="error" text={error} />}</div>
      <div class="buttons">
        <button class="primary" disabled={sending}>
          Start
        </button>
        <button type="button" onClick={onClose}>
          Cancel
        </button>
      </div>
    </form>
  );
}
