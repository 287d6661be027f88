import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { messageOf } from "../format";
import { Notice } from "./Notice";

/** Sends a form, and closes it with the result. A failure leaves it open, with what was typed. */
export function useSubmission<T>(send: (form: HTMLFormElement) => Promise<T>, onDone: (result: T) => void) {
  const [error, setError] = useState<string>();
  const [isSending, setSending] = useState(false);
  function onSubmit(event: Event & { currentTarget: HTMLFormElement }) {
    event.preventDefault();
    setSending(true);
    send(event.currentTarget).then(onDone, (failure: unknown) => (setSending(false), setError(messageOf(failure))));
  }
  const alert = <div role="alert">{error && <Notice tone="error" text={error} />}</div>;
  return { onSubmit, isSending, alert, clearAlert: () => setError(undefined) };
}

interface ButtonsProps {
  disabled: boolean;
  onCancel: () => void;
  /** The label of the one that submits. */
  children: ComponentChildren;
}

export function FormButtons({ disabled, onCancel, children }: ButtonsProps) {
  return (
    <div class="buttons">
      <button class="primary" disabled={disabled}>
        {children}
      </button>
      <button type="button" onClick={() => onCancel()}>
        Cancel
      </button>
    </div>
  );
}
