// @ts-check
// The page inside the Gradio app, whose server makes the runs, converts files and holds the recordings.

import { findPlotlyAt } from "../dom/plotly.js";
import { mount as mountPage } from "../page/mount.js";
import { Connection } from "../sources/connection.js";
import { Converter } from "../sources/converter.js";
import { servedRecordings } from "../sources/recordings.js";
import { Server } from "../sources/server.js";

/**
 * @param {object} config From ui/app.py.
 * @param {string} config.root The app's address.
 * @param {string[]} config.models
 * @param {import("../model/types.js").Limits} config.limits
 * @param {import("../page/mount.js").Host["drafters"]} config.drafters
 * @param {string | null} config.source Where the page's code is.
 */
export function mount({ root, models, limits, drafters, source }) {
  const connection = new Connection(root);
  findPlotlyAt(`${root}/specviz/plotly.js`);
  return mountPage({
    drafters,
    source: new Server(connection, { models, limits }),
    converter: new Converter(connection, limits.max_trace_mb),
    recording: servedRecordings(connection),
    sourceAddress: source,
  });
}
