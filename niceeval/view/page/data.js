// Fetches documents by name, each once, from the server or from an export.

import { WITH_CHANGES } from "./changes.js";
import { h } from "./dom.js";

export const mode = document.documentElement.dataset.mode;

/** @type {Map<string, Promise<any>>} */
const loaded = new Map();
/** @type {Map<string, { version: string }>} The last few documents of what is going on. */
const growing = new Map();
const MAX_GROWING = 8;
const NOT_EXPORTED = "This export does not hold that. Run `niceeval view` on the results to see it.";

/** A failure that the reader is told of in its own words. */
export const Unavailable = class extends Error {};

/**
 * @template {keyof Documents} K
 * @param {K} kind
 * @param {(string | number)[]} parts
 * @returns {Promise<Documents[K]>}
 */
export function load(kind, ...parts) {
  const name = [kind, ...parts].join("/");
  const pending = loaded.get(name) ?? (kind in WITH_CHANGES ? readChanges(kind, name) : read(name));
  loaded.set(name, pending);
  pending.catch(() => loaded.delete(name));
  return pending;
}

/**
 * As `load`, but it asks each time.
 * @template {keyof Documents} K
 * @param {K} kind
 * @returns {Promise<Documents[K]>}
 */
export function peek(kind) {
  return read(kind);
}

/**
 * Drops what was fetched, so that the next `load` sees the results as they are now.
 * @param {(name: string) => boolean} isStale
 */
export function forget(isStale = () => true) {
  for (const name of [...loaded.keys()].filter(isStale)) loaded.delete(name);
}

/** Waits until all that has been asked for has come, and has been drawn. */
export async function settled() {
  for (let size = -1; size !== loaded.size;) {
    await new Promise((resolve) => setTimeout(resolve));
    size = loaded.size;
    await Promise.allSettled(loaded.values());
    await new Promise((resolve) => setTimeout(resolve));
  }
}

/**
 * Posts to the server, and returns its answer.
 * @param {string} path
 * @param {object} content
 * @param {string} token
 */
export async function send(path, content, token) {
  const headers = { "Content-Type": "application/json", "X-Niceeval-Token": token };
  return parse(await ask(path, { method: "POST", headers, body: JSON.stringify(content) }));
}

/** @param {string} text */
function parse(text) {
  const content = JSON.parse(text);
  if (content.unavailable) throw new Unavailable(content.unavailable);
  return content;
}

/** @param {string} name */
async function read(name) {
  const from = mode === "server" ? fromServer : mode === "folder" ? fromFolder : fromFile;
  return parse(await from(name));
}

/**
 * Of a run or an attempt that is going on, only what has changed is fetched again.
 * @param {string} kind
 * @param {string} name
 */
async function readChanges(kind, name) {
  const old = growing.get(name);
  const answer = await read(old ? `since/${old.version}/${name}` : name);
  const whole = answer.onlyChanges ? WITH_CHANGES[kind](old, answer) : answer;
  growing.delete(name);
  if (whole.version) growing.set(name, whole);
  for (const stale of [...growing.keys()].slice(0, -MAX_GROWING)) growing.delete(stale);
  return whole;
}

/** @param {string} name */
function fromServer(name) {
  return ask(`data/${encodeURIComponent(name)}`);
}

/**
 * @param {string} path
 * @param {RequestInit} [request]
 */
async function ask(path, request) {
  try {
    return await (await fetch(path, request)).text();
  } catch (cause) {
    throw new Unavailable("The server does not answer. Run `niceeval view` again, then reload.", { cause });
  }
}

const policy =
  mode === "folder" ? window.trustedTypes?.createPolicy("documents", { createScriptURL: String }) : null;

/**
 * @param {string} name
 * @returns {Promise<string>}
 */
function fromFolder(name) {
  return new Promise((resolve, reject) => {
    const url = `data/${documentId(name)}.js`;
    const script = h("script", {
      onload: () => resolve(script.dataset.json ?? ""),
      onerror: () => reject(new Unavailable(NOT_EXPORTED)),
    });
    script.setAttribute("src", policy?.createScriptURL(url) ?? url);
    document.head.append(script);
  });
}

/**
 * The first documents of a large file are drawn while the browser is still reading the rest.
 * @param {string} name
 */
async function fromFile(name) {
  for (;;) {
    const element = document.getElementById(documentId(name));
    const whole = document.readyState !== "loading";
    if (element && (whole || element.nextSibling)) return element.textContent ?? "";
    if (whole) throw new Unavailable(NOT_EXPORTED);
    await new Promise((resolve) => setTimeout(resolve));
  }
}

/**
 * 64 bits of FNV-1a, as in export.py.
 * @param {string} name
 */
function documentId(name) {
  let value = 0xcbf29ce484222325n;
  for (const byte of new TextEncoder().encode(name)) {
    value = BigInt.asUintN(64, (value ^ BigInt(byte)) * 0x100000001b3n);
  }
  return value.toString(16);
}
