/** What an adapter remembers of one conversation. It is the same object on each of its turns. */
export class Session {
  #id: string | undefined;
  #held: unknown;
  readonly #items: unknown[] = [];

  /** An object for the adapter's own use. */
  readonly state: Record<string, unknown> = {};

  /** The messages so far, for an agent that must be sent all of them on each turn. */
  readonly history = {
    /** Returns a copy, so that a turn which throws leaves the history unchanged. */
    get: <T = unknown>(): T[] => [...this.#items] as T[],
    /** Appends this turn's new items. */
    commit: (items: Iterable<unknown>): void => {
      for (const item of items) this.#items.push(item);
    },
  };

  /** The agent's own id for this conversation, once captured. */
  get id(): string | undefined {
    return this.#id;
  }

  /** Records the agent's id. The first value that is not empty stays. */
  capture(id: string | null | undefined): void {
    this.#id ??= id || undefined;
  }

  /** Keeps a value, such as a half-read stream, for a later turn. */
  hold(value: unknown): void {
    this.#held = value;
  }

  /** Removes and returns the held value, or `undefined` if there is none. */
  take<T = unknown>(): T | undefined {
    const held = this.#held;
    this.#held = undefined;
    return held as T | undefined;
  }
}
