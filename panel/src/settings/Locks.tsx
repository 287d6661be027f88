import type { ManagedPolicy } from "@tiller/protocol";
import { Fragment } from "preact";
import { Icon } from "../controls/Icon";

/** What an administrator has fixed. The settings below it count only where they are stricter. */
export function Locks({ policy: { file, contact, locks } }: { policy: ManagedPolicy }) {
  const rows = contact ? [...locks, { name: "Contact", value: contact }] : locks;
  return (
    <section class="locks" aria-label="Managed policy">
      <p class="notice">
        <Icon name="lock" />
        <span>
          Locked by <code>{file}</code>. Your settings can only be stricter.
        </span>
      </p>
      <dl>
        {rows.map(({ name, value }) => (
          <Fragment key={name}>
            <dt>{name}</dt>
            <dd>{value}</dd>
          </Fragment>
        ))}
      </dl>
    </section>
  );
}
