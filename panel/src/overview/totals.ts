import type { UsageRow } from "@tiller/protocol";

export type Measure = "cost" | "tokens";
export type Total = [name: string, amount: number];

const DAY_MS = 86_400_000;

/** The sum of each group, the largest first. */
export function totals(rows: UsageRow[], by: "day" | "folder" | "model" | "person", measure: Measure): Total[] {
  const sums = new Map<string, number>();
  for (const { usage, [by]: named } of rows) {
    const name = named ?? "The hub's owner";
    const tokens = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens + usage.outputTokens;
    sums.set(name, (sums.get(name) ?? 0) + (measure === "cost" ? (usage.cost ?? 0) : tokens));
  }
  return [...sums].sort((a, b) => b[1] - a[1]);
}

/** The last `days` days in order, idle ones too. The server's days may lie beyond those, in another time zone. */
export function daily(rows: UsageRow[], measure: Measure, days: number, now = new Date()): Total[] {
  const sums = new Map(totals(rows, "day", measure));
  const today = Date.UTC(now.getFullYear(), now.getMonth(), now.getDate());
  const ends = [today - (days - 1) * DAY_MS, today, ...[...sums.keys()].map(Date.parse)];
  const [first, last] = [Math.min(...ends), Math.max(...ends)];
  return Array.from({ length: (last - first) / DAY_MS + 1 }, (_, index) => {
    const day = new Date(first + index * DAY_MS).toISOString().slice(0, 10);
    return [day, sums.get(day) ?? 0];
  });
}

export function sum(totals: Total[]): number {
  return totals.reduce((sum, [, amount]) => sum + amount, 0);
}
