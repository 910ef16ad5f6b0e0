// Writes the npm tarballs: one with the program for a platform, and the launcher that picks among them.
// Usage: node pack.mjs PROGRAM FOLDER [PLATFORM]
import { execSync } from "node:child_process";
import { chmodSync, copyFileSync, mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { basename, join, resolve } from "node:path";
import { fileURLToPath } from "node:url";

const PLATFORMS = ["linux-x64", "linux-arm64", "darwin-x64", "darwin-arm64", "win32-x64"];

const root = resolve(fileURLToPath(import.meta.url), "../../..");
const version = readFileSync(join(root, "Cargo.toml"), "utf8").match(/^version = "(.+)"/m)?.[1];
const [program, folder, platform = `${process.platform}-${process.arch}`] = process.argv.slice(2);
if (!program || !folder || !PLATFORMS.includes(platform)) {
  console.error(`usage: node pack.mjs PROGRAM FOLDER [${PLATFORMS.join("|")}]`);
  process.exit(2);
}

/**
 * @param {object} manifest
 * @param {string} executable
 * @returns {void}
 */
function pack(manifest, executable) {
  const stage = mkdtempSync(join(tmpdir(), "callgate-"));
  const shared = { version, description: "A firewall for AI agents' tool calls", license: "Apache-2.0" };
  writeFileSync(join(stage, "package.json"), JSON.stringify({ ...manifest, ...shared }, null, 2));
  for (const file of [executable, join(root, "LICENSE"), join(root, "README.md")]) {
    copyFileSync(file, join(stage, basename(file)));
  }
  chmodSync(join(stage, basename(executable)), 0o755);
  const env = { ...process.env, npm_config_pack_destination: resolve(folder) };
  execSync("npm pack --silent", { cwd: stage, env, stdio: "inherit" });
  rmSync(stage, { recursive: true });
}

mkdirSync(folder, { recursive: true });
const [os, cpu] = platform.split("-");
pack({ name: `callgate-${platform}`, os: [os], cpu: [cpu], preferUnplugged: true }, program);
pack(
  {
    name: "callgate",
    bin: { callgate: "callgate.mjs" },
    engines: { node: ">=18" },
    optionalDependencies: Object.fromEntries(PLATFORMS.map((name) => [`callgate-${name}`, version])),
  },
  join(root, "packaging/npm/callgate.mjs"),
);
