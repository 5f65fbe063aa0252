// @ts-check

import { Observable } from "../model/observable.js";

/** @import { Length } from "../model/request.js" */

/** The draft length that the visitor has chosen. The slider shows it, and the form counts it among its settings. */
export class DraftLength extends Observable {
  /** @type {Length} */
  value = "auto";
  /** Whether the visitor is still dragging the slider. */
  isHeld = false;

  /** @param {Length} value */
  set(value, { isHeld = false } = {}) {
    [this.value, this.isHeld] = [value, isHeld];
    this.changed();
  }
}
