#!/usr/bin/env node
// Starts the native program, which npm installed with this platform's own package.
import { spawn } from "node:child_process";
import { createRequire } from "node:module";
import { constants } from "node:os";

const platform = `callgate-${process.platform}-${process.arch}`;
const file = process.platform === "win32" ? "callgate.exe" : "callgate";

/**
 * Agents take the exit code 2 of a hook as a refusal, and 1 as leave to go on.
 * @param {string} message
 * @returns {never}
 */
function fail(message) {
  console.error(`callgate: ${message}`);
  process.exit(2);
}

/** @returns {string} */
function program() {
  try {
    return createRequire(import.meta.url).resolve(`${platform}/${file}`);
  } catch {
    return fail(`the package ${platform} is missing; install again with optional dependencies, or build with cargo`);
  }
}

const child = spawn(program(), process.argv.slice(2), { stdio: "inherit" });
for (const signal of /** @type {const} */ (["SIGINT", "SIGTERM", "SIGHUP"])) {
  process.on(signal, () => child.kill(signal));
}
child.on("error", (error) => fail(error.message));
child.on("exit", (code, signal) => process.exit(signal ? 128 + constants.signals[signal] : code));
