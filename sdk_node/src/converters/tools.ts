/** Canonical tools and targets, from the names and inputs of Claude's and pi's built-in tools. */
import type { Tool } from "../events.js";

const PATH = ["file_path", "path", "notebook_path"];

/** Each canonical tool, the names that it goes by, and the keys of its input that hold the target. */
const TABLE: [Tool, string[], string[]][] = [
  ["file_read", ["Read", "read"], PATH],
  ["file_write", ["Write", "write"], PATH],
  ["file_edit", ["Edit", "MultiEdit", "NotebookEdit", "edit"], PATH],
  ["shell", ["Bash", "Monitor", "PowerShell", "bash", "powershell"], ["command"]],
  ["web_fetch", ["WebFetch"], ["url"]],
  ["web_search", ["WebSearch"], ["query"]],
  ["glob", ["Glob", "find"], ["pattern"]],
  ["grep", ["Grep", "grep"], ["pattern"]],
  ["list_dir", ["LS", "ls"], ["path"]],
  ["agent_task", ["Agent", "Task"], ["subagent_type"]],
  ["load_skill", ["Skill"], ["skill"]],
];

export function classify(name: string, input: unknown): { tool?: Tool; targets?: string[] } {
  const [tool, , keys] = TABLE.find(([, names]) => names.includes(name)) ?? [];
  if (!keys) return {};
  const values = keys.map((key) => (input as Record<string, unknown> | null | undefined)?.[key]);
  const targets = values.filter((value) => typeof value === "string").slice(0, 1);
  // A plugin's skill is `plugin:skill` to some agents and plain `skill` to others.
  if (tool === "load_skill" && targets[0]?.includes(":")) targets.push(targets[0].split(":").at(-1)!);
  return { tool, targets };
}
