import type { Approval, EndReason, Event, Mode, Problem, RestoreTarget, TaskEvent, Todo } from "@tiller/protocol";

export type EventOf<T extends Event["type"]> = Extract<Event, { type: T }>;

/** One row of the transcript. `seq` is that of the event that began it. */
export type Row = { seq: number } & (
  | { kind: "prompt"; text: string; images: string[]; steering: boolean }
  | { kind: "reply"; text: string; reasoning: string; streaming: boolean }
  | {
      kind: "tool";
      callId: string;
      name: string;
      title: string;
      output: string;
      awaitsApproval?: boolean;
      objection?: string | null;
      problems?: ShownProblem[];
      end?: ToolEnd;
    }
  | { kind: "question"; question: string; options: string[]; answer?: string; open: boolean }
  | { kind: "checkpoint"; files: string[]; fileCount: number }
  | { kind: "notice"; tone: Tone; text: string }
);
export type RowOf<K extends Row["kind"]> = Extract<Row, { kind: K }>;
export type Tone = "info" | "warning" | "error" | "restored";
export type ShownProblem = Problem & { label: string };
type ToolEnd = Pick<EventOf<"toolEnded">, "outcome"> & Partial<EventOf<"toolEnded">>;

/** Characters kept of a running command's output. */
export const LIVE_OUTPUT_LIMIT = 20_000;

const ENDINGS: Record<EndReason, { tone: Tone; text?: string }> = {
  completed: { tone: "warning" },
  cancelled: { tone: "info", text: "Stopped." },
  interrupted: { tone: "warning", text: "Tiller stopped in the middle of this turn." },
  error: { tone: "error", text: "The turn failed." },
  budget: { tone: "warning", text: "The budget is spent." },
  timeout: { tone: "warning", text: "The turn ran out of time." },
  mistakes: { tone: "warning", text: "The model made too many mistakes in a row." },
  loop: { tone: "warning", text: "The model kept repeating itself." },
};

/**
 * A task's events, folded into what the panel draws. An event costs the same however long the task is,
 * and a row that changes is replaced, so that the others need not be drawn again.
 */
export class Task {
  readonly rows: Row[] = [];
  seq = 0;
  title = "";
  /** Who began it. */
  person?: string | null;
  mode: Mode = "act";
  running = false;
  /** How the latest turn ended, until the mode changes or something is restored. */
  ended?: EndReason;
  approvals: Approval[] = [];
  /** The messages that wait for the model to finish. */
  queue: string[] = [];
  todos: Todo[] = [];
  usage?: EventOf<"usage">;
  hasCheckpoints = false;
  /** The kinds of restore that have been made. */
  readonly restores = new Set<RestoreTarget["type"]>();

  /** Whether this turn has reached the model, so that a message now has to wait for the next request. */
  private requested = false;
  private roots: string[] = [];
  private readonly runningCalls = new Set<string>();
  // The rows that later events will change, by index.
  private replyAt?: number;
  private questionAt?: number;
  private steeringAt: number[] = [];
  private readonly toolsAt = new Map<string, number>();

  constructor(readonly id: string) {}

  get question(): RowOf<"question"> | undefined {
    return this.row("question", this.questionAt);
  }

  apply({ seq, person, event }: TaskEvent): void {
    if (seq <= this.seq) return;
    this.seq = seq;
    switch (event.type) {
      case "taskStarted":
        this.person = person;
        this.roots = event.roots;
        this.mode = event.mode;
        break;
      case "modeChanged":
        this.mode = event.mode;
        this.ended = undefined;
        break;
      case "renamed":
        this.title = event.title;
        break;
      case "turnStarted":
        this.running = true;
        this.ended = undefined;
        break;
      case "userMessage": {
        this.title ||= event.text.trim().split("\n", 1).join();
        const index = this.add({
          seq,
          kind: "prompt",
          text: event.text,
          images: event.images ?? [],
          steering: this.requested,
        });
        if (this.requested) this.steeringAt.push(index);
        break;
      }
      case "queueChanged":
        this.queue = event.messages;
        break;
      case "notice":
        this.notice("info", event.text);
        break;
      case "requestStarted":
        this.requested = true;
        this.releaseSteering();
        break;
      case "textDelta":
        this.updateReply((reply) => ({ text: reply.text + event.text }));
        break;
      case "reasoningDelta":
        this.updateReply((reply) => ({ reasoning: reply.reasoning + event.text }));
        break;
      case "reply":
        this.finishReply(event.text, event.reasoning);
        break;
      case "retrying":
        this.finishReply("", "");
        this.notice("warning", `Retry ${event.attempt} in ${Math.ceil(event.delayMs / 1000)} s: ${event.reason}`);
        break;
      case "usage":
        this.usage = event;
        break;
      case "toolStarted":
        // Questions and the to-do list have views of their own.
        if (event.name === "ask_user" || event.name === "set_todos") break;
        this.runningCalls.add(event.callId);
        this.toolsAt.set(
          event.callId,
          this.add({ seq, kind: "tool", callId: event.callId, name: event.name, title: event.title, output: "" }),
        );
        break;
      case "toolOutput":
        this.update("tool", this.toolsAt.get(event.callId), (tool) => ({
          output: (tool.output + event.text).slice(-LIVE_OUTPUT_LIMIT),
        }));
        break;
      case "toolEnded":
        this.update("tool", this.toolsAt.get(event.callId), () => ({ output: event.output, end: event }));
        this.runningCalls.delete(event.callId);
        break;
      case "problemsFound":
        // A slow checker's may come after the call has ended.
        this.update("tool", this.toolsAt.get(event.callId), ({ problems = [] }) => ({
          problems: [
            ...problems,
            ...event.problems.map((problem) => ({ ...problem, label: this.labelOf(problem.path) })),
          ],
        }));
        break;
      case "approvalRequested":
        this.approvals.push(event);
        this.markCall(event, { awaitsApproval: true });
        break;
      case "approvalResolved":
        this.resolveApproval(event);
        break;
      case "questionAsked":
        this.questionAt = this.add({
          seq,
          kind: "question",
          question: event.question,
          options: event.options,
          open: true,
        });
        break;
      case "questionAnswered":
        this.closeQuestion(event.answer);
        break;
      case "todosChanged":
        this.todos = event.todos;
        break;
      case "checkpoint":
        this.hasCheckpoints = true;
        this.add({ seq, kind: "checkpoint", files: event.files, fileCount: event.fileCount });
        break;
      case "restored":
        this.restores.add(event.target.type);
        this.ended = undefined;
        this.notice("restored", event.summary);
        break;
      case "turnEnded":
        this.endTurn(event);
        break;
    }
  }

  private endTurn({ reason, message }: EventOf<"turnEnded">): void {
    this.finishReply("", "");
    this.closeQuestion();
    this.releaseSteering();
    for (const callId of this.runningCalls) this.markCall({ callId }, { end: { outcome: "cancelled" } });
    this.runningCalls.clear();
    this.approvals = [];
    // A turn that never reached the model, such as an undo, has no plan to carry out.
    this.ended = this.requested || reason !== "completed" ? reason : undefined;
    this.running = this.requested = false;

    const { tone, text } = reason in ENDINGS ? ENDINGS[reason] : ENDINGS.error;
    const explanation = message ?? text;
    if (explanation) this.notice(tone, explanation);
  }

  private resolveApproval({ approvalId, decision, reason }: EventOf<"approvalResolved">): void {
    const approval = this.approvals.find((open) => open.approvalId === approvalId);
    if (!approval) return;
    this.approvals = this.approvals.filter((open) => open !== approval);
    // A tool's own row says how its approval went.
    if (approval.callId) this.markCall(approval, { awaitsApproval: false, objection: reason });
    else this.notice("info", `${approval.title} ${decision === "approve" ? "Yes." : "No."}`);
  }

  private markCall({ callId }: Pick<Approval, "callId">, change: Partial<RowOf<"tool">>): void {
    if (callId) this.update("tool", this.toolsAt.get(callId), () => change);
  }

  private updateReply(change: (reply: RowOf<"reply">) => Partial<RowOf<"reply">>): void {
    this.replyAt ??= this.add({ seq: this.seq, kind: "reply", text: "", reasoning: "", streaming: true });
    this.update("reply", this.replyAt, change);
  }

  private finishReply(text: string, reasoning: string): void {
    if (text || reasoning || this.replyAt !== undefined)
      this.updateReply(() => ({ text, reasoning, streaming: false }));
    this.replyAt = undefined;
  }

  private closeQuestion(answer?: string): void {
    this.update("question", this.questionAt, () => ({ answer, open: false }));
    this.questionAt = undefined;
  }

  private releaseSteering(): void {
    for (const index of this.steeringAt.splice(0)) this.update("prompt", index, () => ({ steering: false }));
  }

  private labelOf(path: string): string {
    const root = this.roots.find((root) => path.startsWith(root) && /[/\\]/.test(path.charAt(root.length)));
    return root ? path.slice(root.length + 1) : path;
  }

  private notice(tone: Tone, text: string): void {
    this.add({ seq: this.seq, kind: "notice", tone, text });
  }

  private add(row: Row): number {
    return this.rows.push(row) - 1;
  }

  private row<K extends Row["kind"]>(kind: K, index: number | undefined): RowOf<K> | undefined {
    const row = index === undefined ? undefined : this.rows[index];
    return row?.kind === kind ? (row as RowOf<K>) : undefined;
  }

  private update<K extends Row["kind"]>(
    kind: K,
    index: number | undefined,
    change: (row: RowOf<K>) => Partial<RowOf<K>>,
  ): void {
    const row = this.row(kind, index);
    if (row && index !== undefined) this.rows[index] = { ...row, ...change(row) };
  }
}
