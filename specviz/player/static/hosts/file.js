// @ts-check
// The page as one exported file, which makes no runs. It holds either one trace or the lesson's recordings.

import { mount as mountPage } from "../page/mount.js";
import { packedRecordings } from "../sources/recordings.js";

/** @param {import("../page/mount.js").Host & { recordings?: Record<string, string> }} config From player/export.py. */
export function mount({ recordings, ...config }) {
  return mountPage({ ...config, recording: recordings && packedRecordings(recordings) });
}
