// @ts-check

/** Something that views draw. It says when it has changed, and they read it afresh. */
export class Observable extends EventTarget {
  /** @param {(event: Event) => unknown} listener */
  onChange(listener) {
    this.addEventListener("change", listener);
  }

  /**
   * Like `onChange`, but only for a change in one of the values that `select` lists.
   * @param {(self: this) => unknown[]} select
   * @param {(self: this) => unknown} listener
   */
  watch(select, listener) {
    /** @type {unknown[]} */
    let before = [];
    this.onChange(() => {
      const [then, now] = [before, select(this)];
      before = now;
      if (now.some((value, index) => value !== then[index])) listener(this);
    });
  }

  changed() {
    this.dispatchEvent(new Event("change"));
  }
}
