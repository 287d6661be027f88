import type { AutoApprove, ChatField, Connector } from "@tiller/protocol";
import { useId, useState } from "preact/hooks";
import { Choice } from "../controls/Choice";
import { Notice } from "../controls/Notice";
import { FormButtons, useSubmission } from "../controls/submission";
import { useQuery, useStore } from "../state/hooks";

const LIMITS = {
  act: "Edit the folder and run commands in the sandbox",
  ask: "Ask in the chat before every change",
  plan: "Only read and plan",
};
const READS: AutoApprove = {
  read: true,
  readOutside: false,
  edit: false,
  editOutside: false,
  command: false,
  mcp: false,
  browser: false,
  yolo: false,
};

/** Its inputs are uncontrolled, so a credential is in no state but the page's own field. */
export function ConnectorForm({ onClose }: { onClose: (started?: Connector) => void }) {
  const { host } = useStore();
  const { result: platforms, error: unlisted } = useQuery("connector/platforms", {});
  const [name, setName] = useState<string>();
  const [limit, setLimit] = useState<keyof typeof LIMITS>("act");
  const [showsAll, setShowsAll] = useState(false);
  const { onSubmit, isSending, alert, clearAlert } = useSubmission((form) => start(new FormData(form)), onClose);
  const platform = platforms?.find((each) => each.name === name) ?? platforms?.[0];
  if (!platform) return unlisted ? <Notice tone="error" text={unlisted} /> : null;

  const start = (form: FormData): Promise<Connector> => {
    const text = (name: string) => (form.get(name) as string | null) || null;
    const spec = {
      platform: platform.name,
      allowedUserIds: text("users")?.split(/[\s,]+/) ?? [],
      hookCommand: text("hook"),
      publicUrl: text("publicUrl"),
      apiUrl: text("apiUrl"),
      port: text("port") ? Number(text("port")) : null,
      noTools: false,
    };
    const values = Object.fromEntries(platform.fields.map(({ name }) => [name, text(name) ?? ""]));
    const assignment = {
      prompt: "",
      folder: text("folder"),
      mode: limit === "plan" ? "plan" : "act",
      autoApprove: { ...READS, edit: limit === "act", command: limit === "act" },
      waitsForApproval: true,
    } as const;
    return host.request("connector/start", { spec, values, assignment });
  };
  const fields = (isUsual: boolean) =>
    platform.fields
      .filter((field) => field.isUsual === isUsual)
      .map((field) => <Field key={`${platform.name} ${field.name}`} label={labelOf(field.name)} {...field} />);

  return (
    <form aria-label="New connector" onSubmit={onSubmit}>
      <label class="field">
        Platform
        <select value={platform.name} onChange={(input) => (setName(input.currentTarget.value), clearAlert())}>
          {platforms?.map(({ name, title }) => (
            <option key={name} value={name}>
              {title}
            </option>
          ))}
        </select>
      </label>
      {fields(true)}
      <Field name="users" label="Allowed users" help={`Their ids, with commas between. ${platform.userIdHelp}`} />
      <Field name="folder" label="Folder" help="The open folder, unless you name another." />
      <h2>What it may do unasked</h2>
      <Choice label="What it may do unasked" options={LIMITS} value={limit} onChange={setLimit} />
      {!showsAll && (
        <div class="buttons">
          <button type="button" class="link" onClick={() => setShowsAll(true)}>
            More
          </button>
        </div>
      )}
      {showsAll && (
        <>
          <Field name="hook" label="Hook command" help="It is asked about every message." />
          <Field name="publicUrl" label="Public address" help="Of a tunnel or a proxy to the webhooks' port." />
          <Field name="port" label="Port" help="For webhooks: 8788 unless given." />
          <Field name="apiUrl" label="API address" help="In place of the platform's own." />
          {fields(false)}
        </>
      )}
      {alert}
      <FormButtons disabled={isSending} onCancel={onClose}>
        Connect
      </FormButtons>
    </form>
  );
}

type FieldProps = Partial<ChatField> & { name: string; label: string; help: string };

function Field({ name, label, help, isSecret, isSwitch, isRequired }: FieldProps) {
  const id = useId();
  const input = { name, id, required: isRequired, autocomplete: "off", "aria-describedby": `${id}-help` };
  return (
    <div class="field">
      <label for={id}>{label}</label>
      {isSwitch ? (
        <input type="checkbox" value="true" {...input} />
      ) : isSecret ? (
        <input type="password" {...input} />
      ) : (
        <input type="text" {...input} />
      )}
      <small id={`${id}-help`} class="muted">
        {help}
      </small>
    </div>
  );
}

function labelOf(flag: string): string {
  return flag.charAt(0).toUpperCase() + flag.slice(1).replaceAll("-", " ");
}
