import type { AuditFormat, AuditPage, ExportAudit } from "@tiller/protocol";
import { useState } from "preact/hooks";
import { Choice } from "../controls/Choice";
import { Dialog } from "../controls/Dialog";
import { Notice } from "../controls/Notice";
import { messageOf } from "../format";
import { useStore } from "../state/hooks";

const FORMATS: Record<AuditFormat, string> = { csv: "CSV", jsonl: "JSON lines" };
const FILTERS = [
  { name: "person", label: "Person", placeholder: "Everyone" },
  { name: "since", label: "Since", placeholder: "A date, or a span such as 7d" },
  { name: "before", label: "Before", placeholder: "Now" },
] as const;

export function AuditDialog({ onClose }: { onClose: () => void }) {
  const { host } = useStore();
  const [wanted, setWanted] = useState<ExportAudit>({ format: "csv" });
  const [isBusy, setBusy] = useState(false);
  const [error, setError] = useState<string>();

  async function save() {
    setBusy(true);
    let [text, after]: [string, ExportAudit["after"]] = ["", undefined];
    do {
      const page: AuditPage = await host.request("audit/export", { ...wanted, after });
      [text, after] = [text + page.text, page.next];
    } while (after);
    await host.request("host/saveFile", { name: `audit.${wanted.format}`, text });
  }
  const confirm = () => void save().then(onClose, (failure: unknown) => (setBusy(false), setError(messageOf(failure))));

  return (
    <Dialog title="Export the audit log" action="Export" onConfirm={isBusy ? undefined : confirm} onClose={onClose}>
      <p class="muted">Who asked for what, what ran, what allowed it and what it cost, in every folder.</p>
      {FILTERS.map(({ name, label, placeholder }) => (
        <label key={name} class="field">
          {label}
          <input
            placeholder={placeholder}
            onInput={(event) => setWanted({ ...wanted, [name]: event.currentTarget.value.trim() || undefined })}
          />
        </label>
      ))}
      <Choice
        label="Format"
        options={FORMATS}
        value={wanted.format ?? undefined}
        onChange={(format) => setWanted({ ...wanted, format })}
      />
      <div role="alert">{error && <Notice tone="error" text={error} />}</div>
    </Dialog>
  );
}
