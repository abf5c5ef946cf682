/** Does the work for each key one piece at a time, in the order that it was given. */
export class Turns {
  readonly #latest = new Map<string, Promise<unknown>>();

  /** By each key that has work, a promise that resolves once that is done. It never rejects. */
  get pending(): ReadonlyMap<string, Promise<unknown>> {
    return this.#latest;
  }

  inTurn<Result>(key: string, work: () => Promise<Result>): Promise<Result> {
    const result = Promise.resolve(this.#latest.get(key)).then(work);
    const turn: Promise<unknown> = result
      .catch(() => {})
      .then(() => this.#latest.get(key) === turn && this.#latest.delete(key));
    this.#latest.set(key, turn);
    return result;
  }
}
