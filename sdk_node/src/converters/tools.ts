/** Canonical tools and targets, from the names and inputs of the agents' built-in tools. */
import type { Tool } from "../events.js";
import { TABLES } from "./tables.js";

export function classify(name: string, input: unknown): { tool?: Tool; targets?: string[] } {
  const [tool, row] = Object.entries(TABLES.tools).find(([, { names }]) => names.includes(name)) ?? [];
  if (!row) return {};
  const fields = (input ?? {}) as Record<string, unknown>;
  const key = row.targets.find((key) => fields[key]) ?? "";
  let targets = [fields[key]].flat().filter((value) => typeof value === "string");
  if (key === "prompt") targets = targets.join(" ").match(/https?:\/\/\S*[\w/]/g) ?? [];
  // A plugin's skill is `plugin:skill` to some agents and plain `skill` to others.
  if (tool === "load_skill" && targets[0]?.includes(":")) targets.push(targets[0].split(":").at(-1)!);
  return { tool: tool as Tool, targets };
}
