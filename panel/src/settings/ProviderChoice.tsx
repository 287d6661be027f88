import type { Setup } from "@tiller/protocol";

interface Props {
  providers: Setup["providers"];
  value: string;
  /** What it means to choose none, where that is possible. */
  none?: string;
  onChoose: (id: string) => void;
}

export function ProviderChoice({ providers, value, none, onChoose }: Props) {
  return (
    <label class="field">
      Provider
      <select value={value} onChange={(event) => onChoose(event.currentTarget.value)}>
        {none && <option value="">{none}</option>}
        {providers.map(({ id, name }) => (
          <option key={id} value={id}>
            {name}
          </option>
        ))}
      </select>
    </label>
  );
}
