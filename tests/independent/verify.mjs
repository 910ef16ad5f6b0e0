// Verifies a Callgate export or receipt as docs/ledger.md specifies, with nothing but Node.js.
//
//   node verify.mjs KEY export.jsonl [CHECKPOINT]
//   node verify.mjs KEY receipt.json

import { Buffer } from "node:buffer";
import { createHash, createPublicKey, verify } from "node:crypto";
import { readFileSync } from "node:fs";

/** @typedef {Record<string, any>} Entry */
/** @typedef {{size: number, root: Buffer, extension: string}} Checkpoint */

/** @type {(holds: unknown, fault: string) => asserts holds} */
const need = (holds, fault) => {
  if (holds) return;
  console.log(fault);
  process.exit(1);
};
/** @type {(...parts: (Buffer | string)[]) => Buffer} */
const sha256 = (...parts) => parts.reduce((hash, part) => hash.update(part), createHash("sha256")).digest();
/** @type {(text: string) => Buffer} */
const base64 = (text) => Buffer.from(text, "base64");
/** @type {(left: Buffer, right: Buffer) => Buffer} */
const node = (left, right) => sha256("\x01", left, right);

/** @type {(value: any) => string} */
const canonical = (value) => {
  if (Array.isArray(value)) return `[${value.map(canonical)}]`;
  if (value === null || typeof value !== "object") return JSON.stringify(value);
  return `{${Object.keys(value).sort().map((key) => `${JSON.stringify(key)}:${canonical(value[key])}`)}}`;
};

/** @type {(record: Entry) => Buffer} */
const leaf = ({ hash, ...body }) => {
  const digest = sha256(canonical(body));
  need(hash === `sha256:${digest.toString("hex")}`, "edited");
  return sha256("\x00", digest);
};

/** @type {(note: string, key: string) => Checkpoint} */
const open = (note, key) => {
  const [name, id, ...encoded] = key.split("+");
  const x = base64(encoded.join("+")).subarray(1).toString("base64url");
  const end = note.lastIndexOf("\n\n") + 1;
  const [origin, size, root, extension] = note.split("\n");
  const lines = note.slice(end).split("\n").filter((line) => line.startsWith(`— ${name} `));
  const signature = lines.map((line) => base64(line.split(" ")[2])).find((it) => it.toString("hex", 0, 4) === id);
  need(signature && origin === name, "foreign_signature");
  const publicKey = createPublicKey({ format: "jwk", key: { kty: "OKP", crv: "Ed25519", x } });
  need(verify(null, Buffer.from(note.slice(0, end)), publicKey, signature.subarray(4)), "bad_signature");
  return { size: Number(size), root: base64(root), extension };
};

/** @type {(subtrees: Buffer[]) => Buffer} */
const rootOf = (subtrees) => (subtrees.length ? subtrees.reduceRight((right, left) => node(left, right)) : sha256());

/** @type {(records: Entry[], key: string, checkpoint?: Checkpoint) => void} */
const verifyExport = (records, key, checkpoint) => {
  const pruned = (records[0]?.seq ?? 1) - 1;
  const leaves = records.map((record, at) => {
    const hash = leaf(record);
    need(record.seq === pruned + at + 1, "gap");
    const previous = records[at - 1]?.hash ?? (pruned ? record.prev_hash : `sha256:${"0".repeat(64)}`);
    need(record.prev_hash === previous, "relinked");
    return hash;
  });
  /** @type {Buffer[]} */
  const subtrees = [];
  if (pruned) {
    const prune = records.filter((it) => it.type === "prune" && it.through === pruned).pop();
    need(prune, "gap");
    subtrees.push(...prune.subtrees.map(base64));
    const seal = open(prune.seal, key);
    need(subtrees.length === pruned.toString(2).replaceAll("0", "").length, "gap");
    need(seal.extension === "pruned" && seal.size === pruned && seal.root.equals(rootOf(subtrees)), "gap");
  }
  if (!checkpoint) return;
  need(checkpoint.size >= pruned, "pruned");
  need(checkpoint.size <= pruned + leaves.length, "cut");
  leaves.slice(0, checkpoint.size - pruned).forEach((hash, at) => {
    subtrees.push(hash);
    for (let size = pruned + at + 1; size % 2 === 0; size /= 2) subtrees.push(rootOf(subtrees.splice(-2)));
  });
  need(checkpoint.root.equals(rootOf(subtrees)), "rewritten");
};

/** @type {(receipt: Entry, key: string) => void} */
const verifyReceipt = ({ record, proof, checkpoint }, key) => {
  const hash = leaf(record);
  const { size, root } = open(checkpoint, key);
  /** @type {(index: number, count: number) => Buffer} */
  const climb = (index, count) => {
    if (count === 1) return hash;
    need(proof.length, "unproven");
    const [sibling, half] = [base64(proof.pop()), 2 ** ((count - 1).toString(2).length - 1)];
    return index < half ? node(climb(index, half), sibling) : node(sibling, climb(index - half, count - half));
  };
  need(record.seq >= 1 && record.seq <= size && climb(record.seq - 1, size).equals(root) && !proof.length, "unproven");
};

const [key, file, checkpointFile] = process.argv.slice(2);
const objects = readFileSync(file, "utf8").split("\n").filter((line) => line.trim()).map((line) => JSON.parse(line));
if (objects[0]?.record) verifyReceipt(objects[0], key);
else verifyExport(objects, key, checkpointFile ? open(readFileSync(checkpointFile, "utf8"), key) : undefined);
console.log("ok");
