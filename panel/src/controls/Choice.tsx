import { useId } from "preact/hooks";

interface ChoiceProps<T> {
  label: string;
  options: Partial<Record<T & string, string>>;
  value: T | undefined;
  onChange: (value: T) => void;
  /** Side by side as one switch, rather than as a list. */
  segmented?: boolean;
}

/** One of a few options, as native radio buttons so that keys and screen readers work. */
export function Choice<T extends string>({ label, options, value, onChange, segmented }: ChoiceProps<T>) {
  const name = useId();
  return (
    <div class={segmented ? "segmented" : "choices"} role="radiogroup" aria-label={label}>
      {(Object.keys(options) as T[]).map((option) => (
        <label key={option}>
          <input type="radio" name={name} checked={option === value} onChange={() => onChange(option)} />
          {options[option]}
        </label>
      ))}
    </div>
  );
}
