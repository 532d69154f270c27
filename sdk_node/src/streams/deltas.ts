/** Joins pieces of text, since events hold whole ones. Keys keep interleaved texts apart. */
export class Deltas<Key = unknown> {
  readonly #texts = new Map<Key | undefined, string>();

  add(piece: string | null | undefined, key?: Key): void {
    if (typeof (piece ?? "") !== "string") throw new TypeError(`A delta must be text, not ${typeof piece}.`);
    if (piece) this.#texts.set(key, (this.#texts.get(key) ?? "") + piece);
  }

  /** The text so far, which is then forgotten. */
  take(key?: Key): string {
    const text = this.#texts.get(key) ?? "";
    this.#texts.delete(key);
    return text;
  }

  /** Takes every text, in the order that they began. */
  takeAll(): [key: Key | undefined, text: string][] {
    const all = [...this.#texts];
    this.#texts.clear();
    return all;
  }
}
