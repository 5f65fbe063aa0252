// @ts-check
// The server as a converter of files: it is the one reader of traces and logs, and the one writer of exports.

import { refusal } from "./server.js";
import { Outage } from "./source.js";

/**
 * @param {Blob} blob
 * @returns {Promise<string>}
 */
const toBase64 = (blob) =>
  new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result).split(",")[1] ?? "");
    reader.onerror = () => reject(new Error("That file cannot be read; choose it again."));
    reader.readAsDataURL(blob);
  });

export class Converter {
  #connection;

  /**
   * @param {import("./connection.js").Connection} connection
   * @param {number} maxMegabytes The largest file that the server takes.
   */
  constructor(connection, maxMegabytes) {
    this.#connection = connection;
    this.maxMegabytes = maxMegabytes;
  }

  /**
   * @param {{ to: "trace" | "page" | "compact" | "advice" | "lesson" }} request As `convert` in ui/convert.py takes it.
   * @param {Blob} [file]
   * @returns {Promise<any>}
   */
  async convert(request, file) {
    const body = JSON.stringify({ ...request, file: file && (await toBase64(file)) });
    const { ok, answer } = await this.#connection.fetchJson("convert", { method: "POST", body });
    if (!ok) {
      const error = refusal(answer.detail);
      throw error instanceof Outage ? this.#connection.lose() : error;
    }
    const [message] = answer;
    if (message.type === "error") throw new Error(message.text);
    return message.result;
  }
}
