import type { ComponentChildren } from "preact";
import { useStore } from "../state/hooks";
import type { FileLocation } from "./location";

export function FileLink({ to, children }: { to: FileLocation; children: ComponentChildren }) {
  const store = useStore();
  if (!store.may("file/read", store.screen === "chat" ? store.task : undefined)) return <>{children}</>;
  return (
    <a
      href="#"
      title={`Open ${to.path}`}
      onClick={(event) => {
        event.preventDefault();
        event.stopPropagation();
        void store.request("host/openFile", to);
      }}
    >
      {children}
    </a>
  );
}
