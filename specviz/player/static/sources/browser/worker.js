// @ts-check
// The worker, which holds the model so that the page never waits for a pass. thread.js is its other end.
// It and its imports lie in one folder with their libraries, and import nothing from the rest of the page.

import { timeCosts } from "./costs.js";
import { Model } from "./model.js";
import { Runner } from "./runner.js";
import { Tokenizer } from "./tokenizer.js";

/** @import { Message } from "../../model/types.js" */
/** @import { Manifest, Order } from "./manifest.js" */
/** @typedef {{ manifest: Manifest, device: "webgpu" | "wasm", blobs: Record<string, Blob> }} Parts */
/** @typedef {{ load: Parts } | { run: Order }} Request */

/** @type {Runner} */
let runner;
let queue = Promise.resolve();

/** Threads need cross-origin isolation. Half of the cores are left to the page, as they may be only hyperthreads. */
const cores = navigator.hardwareConcurrency;
const numThreads = crossOriginIsolated ? Math.min(cores, 4, Math.max(2, cores >> 1)) : 1;

/**
 * @param {Parts} parts
 * @returns {AsyncGenerator<Message>}
 */
async function* load({ manifest, device, blobs }) {
  const names = [`runtime-${device}`, "tokenizers", "jinja"];
  const [ort, tokenizers, jinja] = await Promise.all(names.map((name) => import(`./${name}.js`)));
  ort.env.wasm.wasmBinary = await blobs[`runtime-${device}.wasm`].arrayBuffer();
  ort.env.wasm.numThreads = device === "wasm" ? numThreads : 1;
  const model = await Model.load(ort, device, manifest, blobs);
  const tokenizer = new Tokenizer(JSON.parse(await blobs["tokenizer.json"].text()), { ...tokenizers, ...jinja });

  let hardware = `a browser’s CPU (WebAssembly, ${numThreads} thread${numThreads > 1 ? "s" : ""})`;
  if (device === "webgpu") {
    const { lost, adapterInfo } = await ort.env.webgpu.device;
    lost.then(() => reportError(new Error("the browser took it away")));
    hardware = `a browser’s GPU (${["WebGPU", adapterInfo?.vendor].filter(Boolean).join(", ")})`;
  }
  runner = new Runner({ model, tokenizer, manifest, device, hardware, costs: await timeCosts(model, manifest) });
  if (device === "webgpu" && !(await runner.repeatsProbe())) throw new Error("it wrote the wrong text in a test");
  const [drafters, layers] = [[String(manifest.defaults.drafter)], manifest.shape.num_layers];
  yield { type: "ready", model: manifest.model, hardware, dtype: "float32", drafters, layers, notes: [] };
}

self.onmessage = (/** @type {MessageEvent<Request>} */ { data: request, ports: [port] }) => {
  let isCancelled = false;
  port.onmessage = () => (isCancelled = true);
  queue = queue.then(async () => {
    try {
      for await (const message of "load" in request ? load(request.load) : runner.run(request.run)) {
        port.postMessage(message);
        await new Promise((resolve) => setTimeout(resolve)); // lets a cancellation in
        if (isCancelled) break;
      }
      port.postMessage(null);
    } catch (/** @type {any} */ error) {
      const { name = "Error", message = String(error), setting } = error;
      port.postMessage({ failure: { name, message, setting } });
    }
    port.close();
  });
};
