// @ts-check
// The graphs of site/graphs.py on ONNX Runtime Web, and the KV caches that they read.

/** @import { Manifest } from "./manifest.js" */
/** @typedef {Record<string, [Float32Array | Int32Array | Uint8Array, ...number[]]>} Inputs Each one's data, then its shape. */

const GROWTH = 32; // slots

/** Keys and values, as [arrays, heads, slots, head size]. The slots past `length` are spare, and a graph masks them. */
export class KVCache {
  length = 0;
  numSlots = 0;
  #data = new Float32Array();

  /** @param {number[]} shape */
  constructor(shape) {
    this.shape = shape;
    this.#resize(GROWTH);
  }

  /** @returns {Inputs} */
  get inputs() {
    const [numArrays, numHeads, headSize] = this.shape;
    const arrays = split(this.#data, numArrays);
    return Object.fromEntries(
      arrays.map((data, index) => [`past_${index}`, [data, numHeads, this.numSlots, headSize]]),
    );
  }

  /**
   * Append the first `count` rows of a pass.
   * @param {Float32Array} entries [arrays, heads, rows, head size]
   * @param {number} count
   */
  append(entries, count) {
    const [numArrays, numHeads, headSize] = this.shape;
    if (this.length + count > this.numSlots) this.#resize(this.length + count);
    split(entries, numArrays * numHeads).forEach((rows, head) => {
      this.#data.set(rows.subarray(0, count * headSize), (head * this.numSlots + this.length) * headSize);
    });
    this.length += count;
  }

  /** A cache of its own, with the first `length` slots of this one. */
  copy(length = this.length) {
    const other = new KVCache(this.shape);
    other.append(this.#data, length);
    return other;
  }

  /** @param {number} needed */
  #resize(needed) {
    const [[numArrays, numHeads, headSize], old, length] = [this.shape, this.#data, this.length];
    this.numSlots = Math.ceil(needed / GROWTH) * GROWTH;
    this.length = 0;
    this.#data = new Float32Array(numArrays * numHeads * this.numSlots * headSize);
    this.append(old, length);
  }
}

/** @type {(data: Float32Array, count: number) => Float32Array[]} Views of an array's equal parts. */
const split = (data, count) =>
  Array.from({ length: count }, (_, part) =>
    data.subarray((part * data.length) / count, ((part + 1) * data.length) / count),
  );

/** @type {(rows: Float32Array[]) => Float32Array} */
export function join(rows) {
  const joined = new Float32Array(rows.length * rows[0].length);
  for (const [index, row] of rows.entries()) joined.set(row, index * row.length);
  return joined;
}

/** @type {(numbers: Uint16Array | Uint32Array) => Uint32Array} As float32s' bits. A bfloat16 is the upper half. */
function widen(numbers) {
  const bits = new Uint32Array(numbers);
  if (numbers instanceof Uint16Array) for (let index = 0; index < bits.length; index++) bits[index] <<= 16;
  return bits;
}

/**
 * A file of weights as the runtime reads it: one `subarray` for each tensor. Each is read and widened only then,
 * since the whole file in float32 would double the memory that loading takes.
 * @param {Blob} blob
 * @param {typeof Uint16Array | typeof Uint32Array} Numbers
 */
function lazily(blob, Numbers) {
  const [scale, reader] = [4 / Numbers.BYTES_PER_ELEMENT, new /** @type {any} */ (globalThis).FileReaderSync()];
  const subarray = (/** @type {number} */ start, /** @type {number} */ end) =>
    new Uint8Array(widen(new Numbers(reader.readAsArrayBuffer(blob.slice(start / scale, end / scale)))).buffer);
  return Object.defineProperties(new Uint8Array(), {
    byteLength: { value: blob.size * scale },
    subarray: { value: subarray },
  });
}

export class Model {
  #ort;
  #sessions;
  #embedding;

  /**
   * @param {any} ort ONNX Runtime Web.
   * @param {string} device
   * @param {Manifest} manifest
   * @param {Record<string, Blob>} blobs
   */
  static async load(ort, device, manifest, blobs) {
    const numbersOf = (/** @type {string} */ path) => (path.endsWith(".bf16") ? Uint16Array : Uint32Array);
    const paths = Object.keys(blobs).filter((path) => /\.(bf16|f32)$/.test(path));
    const externalData = paths.map((path) => ({ path, data: lazily(blobs[path], numbersOf(path)) }));
    const sessions = new Map();
    for (const name of ["target", "observe", "step"]) {
      const options = { executionProviders: [device], externalData, logSeverityLevel: 3 };
      sessions.set(name, await ort.InferenceSession.create(await blobs[`${name}.onnx`].arrayBuffer(), options));
    }
    const [table] = paths.filter((path) => path.startsWith("embedding"));
    return new Model(ort, sessions, new (numbersOf(table))(await blobs[table].arrayBuffer()), manifest.shape.width);
  }

  /**
   * @param {any} ort
   * @param {Map<string, any>} sessions
   * @param {Uint16Array | Uint32Array} embedding [vocabulary, width]
   * @param {number} width
   */
  constructor(ort, sessions, embedding, width) {
    this.#ort = ort;
    this.#sessions = sessions;
    this.#embedding = embedding;
    this.width = width;
  }

  /** @param {number[]} tokens Their embeddings, as [tokens, width]. */
  embed(tokens) {
    const rows = tokens.map((token) => this.#embedding.subarray(token * this.width, (token + 1) * this.width));
    return join(rows.map((row) => new Float32Array(widen(row).buffer)));
  }

  /**
   * @param {string} graph
   * @param {Inputs} inputs
   * @returns {Promise<Record<string, { data: any }>>}
   */
  run(graph, inputs) {
    const tensors = Object.entries(inputs).map(([name, [data, ...shape]]) => {
      const type = data instanceof Float32Array ? "float32" : data instanceof Int32Array ? "int32" : "bool";
      return [name, new this.#ort.Tensor(type, data, shape)];
    });
    return this.#sessions.get(graph).run(Object.fromEntries(tensors));
  }

  /**
   * One pass of the target model over tokens that follow the cached text. It leaves the cache as it was.
   * @param {KVCache} kvCache
   * @param {number[]} tokens
   * @param {number} numLogits How many of the last rows need logits.
   */
  async forward(kvCache, tokens, numLogits = tokens.length) {
    const [{ length, numSlots }, rows] = [kvCache, tokens.length];
    const mask = new Uint8Array(rows * (numSlots + rows));
    for (const row of tokens.keys()) {
      const start = row * (numSlots + rows); // a row sees the text, and the rows up to itself
      mask.fill(1, start, start + length).fill(1, start + numSlots, start + numSlots + row + 1);
    }
    const outputs = await this.run("target", {
      embeddings: [this.embed(tokens), rows, this.width],
      places: [Int32Array.from(tokens.flatMap((_, row) => [row, length + row, length + row])), rows, 3],
      mask: [mask, rows, numSlots + rows],
      wanted: [Int32Array.from([...tokens.keys()].slice(-numLogits)), numLogits],
      ...kvCache.inputs,
    });
    const [logits, hiddenStates] = [split(outputs.logits.data, numLogits), split(outputs.hidden_states.data, rows)];
    return { logits, hiddenStates, entries: /** @type {Float32Array} */ (outputs.entries.data) };
  }
}
