import { useState } from "preact/hooks";

interface InputProps {
  label: string;
  value: string;
  onText: (text: string) => void;
  placeholder?: string;
  required?: boolean;
  list?: string;
  isTime?: boolean;
}

export function Input({ label, onText, isTime, ...rest }: InputProps) {
  const input = { ...rest, onInput: (event: { currentTarget: HTMLInputElement }) => onText(event.currentTarget.value) };
  return (
    <label class="field">
      {label}
      {isTime ? <input type="datetime-local" {...input} /> : <input type="text" {...input} />}
    </label>
  );
}

export function TextArea({ label, onText, ...rest }: Pick<InputProps, "label" | "value" | "onText" | "placeholder">) {
  return (
    <label class="field">
      {label}
      <textarea required {...rest} onInput={(event) => onText(event.currentTarget.value)} />
    </label>
  );
}

interface AmountProps {
  label: string;
  placeholder: string;
  step?: "any";
  amount?: number;
  onAmount: (amount?: number) => void;
}

/** It keeps its own text, since "0.0" is on the way to 0.05. */
export function Amount({ label, amount, onAmount, ...input }: AmountProps) {
  const [text, setText] = useState(String(amount ?? ""));
  const change = (text: string) => (setText(text), onAmount(text === "" ? undefined : Number(text)));
  return (
    <label class="field">
      {label}
      <input {...input} type="number" min={0} value={text} onInput={(event) => change(event.currentTarget.value)} />
    </label>
  );
}
