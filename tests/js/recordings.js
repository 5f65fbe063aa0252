// The recordings that the page ships with.

import { readFileSync } from "node:fs";
import { Run } from "../../specviz/player/static/model/run.js";

export const recording = (name) =>
  JSON.parse(readFileSync(new URL(`../../assets/recordings/${name}.json`, import.meta.url)));

export const runOf = (trace) => new Run({ trace, source: "recording" });
